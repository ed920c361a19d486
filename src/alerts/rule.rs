//! Alert rules: what can be watched, the rules that are on by default, and the file's changes to them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::NotifierSettings;
use crate::{Error, Result, Span, filter::Filter};

word_enum!(Watch {
    Entries = "entries",
    Arrivals = "arrivals",
    RetryRate = "retry_rate",
    TimeToRetry = "time_to_retry",
    SuccessRate = "success_rate",
    OldestUnresolved = "oldest_unresolved",
    ExportDuration = "export_duration",
    ExportFailures = "export_failures",
    NewCause = "new_cause",
    DestinationDown = "destination_down",
    BridgeDown = "bridge_down",
    ExportFailed = "export_failed",
    ExportReady = "export_ready",
    DeletionOverdue = "deletion_overdue",
    DutyStalled = "duty_stalled",
});

impl Watch {
    /// The keys that apply to it, besides those of every rule.
    pub(super) fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Entries => &["above", "below", "window", "q"],
            Self::Arrivals | Self::RetryRate | Self::TimeToRetry | Self::SuccessRate => {
                &["above", "below", "window", "source"]
            }
            Self::OldestUnresolved => &["above", "source"],
            Self::ExportDuration | Self::ExportFailures => &["above", "window", "recipe"],
            Self::NewCause => &["window", "source"],
            Self::DestinationDown => &["source"],
            Self::ExportFailed | Self::ExportReady => &["window", "recipe"],
            Self::BridgeDown | Self::DeletionOverdue | Self::DutyStalled => &[],
        }
    }
}

/// Each is named after what it watches.
const BUILT_IN: &str = r#"
    new_cause = {}
    destination_down = { for = "1m" }
    bridge_down = { for = "1m" }
    success_rate = { below = "50%" }
    oldest_unresolved = { above = "3d" }
    export_failed = {}
    deletion_overdue = { for = "5m" }
    duty_stalled = { for = "1m" }
"#;

/// An `[alerts.NAME]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleSettings {
    /// The rule's name, if absent.
    watch: Option<Watch>,
    above: Option<Amount>,
    below: Option<Amount>,
    window: Option<Span>,
    #[serde(rename = "for")]
    hold: Option<Span>,
    q: Option<String>,
    source: Option<String>,
    pub(crate) recipe: Option<String>,
    notify: Option<Vec<String>>,
    enabled: Option<bool>,
}

/// A number, a percentage as a share of one, or a duration in seconds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct Amount(f64, Unit);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Unit {
    Plain,
    Share,
    Seconds,
}

impl TryFrom<serde_json::Value> for Amount {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        let number = |text: &str| text.trim().parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
        let share = || Some(Self(number(text.trim().strip_suffix('%')?)? / 100.0, Unit::Share));
        let seconds = || Some(Self(text.parse::<Span>().ok()?.0.as_secs_f64(), Unit::Seconds));
        let amount = number(&text).map(|number| Self(number, Unit::Plain)).or_else(share).or_else(seconds);
        amount.ok_or_else(|| format!("{value} is not an amount, such as 100, \"50%\" or \"15m\""))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub name: String,
    pub watch: Watch,
    pub above: Option<f64>,
    pub below: Option<f64>,
    pub window: Option<Span>,
    /// How long the condition must hold before the alert fires.
    pub hold: Span,
    pub filter: Filter,
    /// The one source or recipe that it is about.
    pub only: Option<String>,
    pub notify: Vec<String>,
}

pub(crate) fn rules(
    settings: &BTreeMap<String, RuleSettings>,
    notifiers: &BTreeMap<String, NotifierSettings>,
) -> Result<Vec<Rule>> {
    let mut all: BTreeMap<String, RuleSettings> = toml::from_str(BUILT_IN).map_err(std::io::Error::other)?;
    for (name, own) in settings {
        let built_in =
            all.remove(name).filter(|_| own.watch.is_none_or(|watch| watch.as_str() == name)).unwrap_or_default();
        let (above, below, hold) =
            (own.above.or(built_in.above), own.below.or(built_in.below), own.hold.or(built_in.hold));
        all.insert(name.clone(), RuleSettings { above, below, hold, ..own.clone() });
    }
    let rule = |(name, settings): (String, RuleSettings)| {
        settings.resolve(&name, notifiers).map_err(|error| Error::Invalid(format!("[alerts.{name}]: {error}")))
    };
    // Those that are off are checked too, so that a misspelt name cannot seem to have turned one off.
    all.into_iter().map(rule).filter_map(Result::transpose).collect()
}

impl RuleSettings {
    fn resolve(self, name: &str, notifiers: &BTreeMap<String, NotifierSettings>) -> Result<Option<Rule>> {
        let refuse = |why: String| Err(Error::Invalid(why));
        let unnamed = |error| Error::Invalid(format!("`watch` is missing, and {error}"));
        let watch = self.watch.map_or_else(|| name.parse().map_err(unnamed), Ok)?;
        let given = [
            ("above", self.above.is_some()),
            ("below", self.below.is_some()),
            ("window", self.window.is_some()),
            ("q", self.q.is_some()),
            ("source", self.source.is_some()),
            ("recipe", self.recipe.is_some()),
        ];
        if let Some((key, _)) = given.iter().find(|(key, is_given)| *is_given && !watch.keys().contains(key)) {
            return refuse(format!("`{key}` does not apply to {watch}, which takes [{}]", watch.keys().join(", ")));
        }
        let (above, below) = (self.above.map(|amount| amount.0), self.below.map(|amount| amount.0));
        if watch.keys().contains(&"above") && above.or(below).is_none() {
            return refuse(format!("{watch} needs a threshold, such as `above = 100`"));
        }
        let (fits, wanted): (fn(Amount) -> bool, _) = match watch {
            Watch::SuccessRate => {
                (|amount| amount.1 != Unit::Seconds && amount.0 <= 1.0, "a share of at most 1, or \"90%\"")
            }
            Watch::TimeToRetry | Watch::OldestUnresolved | Watch::ExportDuration => {
                (|amount| amount.1 == Unit::Seconds || amount.0 == 0.0, "a duration, such as \"15m\"")
            }
            _ => (|amount| amount.1 == Unit::Plain, "a plain number"),
        };
        if !self.above.into_iter().chain(self.below).all(fits) {
            return refuse(format!("{watch} takes {wanted}"));
        }
        if self.window.is_some_and(|window| !(Span::seconds(60)..=Span::days(365)).contains(&window)) {
            return refuse("`window` must be from 1m to 365d".into());
        }
        let notify = self.notify.unwrap_or_else(|| notifiers.keys().cloned().collect());
        if let Some(unknown) = notify.iter().find(|name| !notifiers.contains_key(*name)) {
            return refuse(format!("there is no [notifiers.{unknown}]"));
        }
        let (filter, hold) = (self.q.unwrap_or_default().parse()?, self.hold.unwrap_or(Span::seconds(0)));
        let only = self.source.or(self.recipe);
        let rule = Rule { name: name.into(), watch, above, below, window: self.window, hold, filter, only, notify };
        Ok(Some(rule).filter(|_| self.enabled != Some(false)))
    }
}
