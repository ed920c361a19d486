//! Finds what a rule's condition holds for now. What it says of each is sent out, so it quotes no payload, error
//! message or subject of an export.

use super::rule::{Rule, Watch};
use crate::{
    Result, Span,
    actor::Actor,
    bridges,
    db::Db,
    duties,
    entries::{
        figures::{self, Rates, Window},
        survey,
    },
    exports,
    filter::{Field, Filter, Order, Subject, Term, Value},
    sources, text,
};

const USUAL_WINDOW: Span = Span::seconds(3600);
/// Below this many attempts, a success rate says little.
const FEWEST_ATTEMPTS: i64 = 20;
/// A source that sprouts causes is told of this many in a window.
const MOST_NEW_CAUSES: i64 = 5;

pub(super) struct Sighting {
    /// Tells it from the rule's others.
    pub subject: String,
    pub title: String,
    /// The page that shows it.
    pub path: String,
}

fn entries_path(filter: &impl ToString) -> String {
    format!(
        "/entries?{}",
        url::form_urlencoded::Serializer::new(String::new()).append_pair("q", &filter.to_string()).finish()
    )
}

fn in_words(span: Span) -> String {
    text::duration(span.0.as_secs() as i64, 2)
}

fn in_source(source: &str, more: &str) -> String {
    entries_path(&format!("{} {more}", Term::is(Field::Source, source)))
}

impl Rule {
    fn window(&self) -> Span {
        self.window.unwrap_or(USUAL_WINDOW)
    }

    pub(super) fn is_about(&self, name: &str) -> bool {
        self.only.as_ref().is_none_or(|only| text::fold(only) == text::fold(name))
    }

    /// If `value` is past a threshold, both in words.
    fn breach(&self, value: f64) -> Option<(String, String)> {
        let words = |amount: f64| match self.watch {
            Watch::SuccessRate => format!("{:.0}%", (amount * 100.0).floor()),
            Watch::TimeToRetry | Watch::OldestUnresolved | Watch::ExportDuration if amount >= 1.0 => {
                text::duration(amount as i64, 2)
            }
            Watch::TimeToRetry | Watch::OldestUnresolved | Watch::ExportDuration => {
                format!("{:.0} ms", amount * 1000.0)
            }
            _ => ((amount * 100.0).round() / 100.0).to_string(),
        };
        let above = self.above.filter(|limit| value > *limit).map(|limit| format!("above {}", words(limit)));
        let below = self.below.filter(|limit| value < *limit).map(|limit| format!("below {}", words(limit)));
        Some((words(value), above.or(below)?))
    }

    pub(super) async fn observe(&self, db: &Db, bridges: &[String]) -> Result<Vec<Sighting>> {
        match self.watch {
            Watch::Entries => self.matches(db).await,
            Watch::Arrivals | Watch::RetryRate | Watch::TimeToRetry | Watch::SuccessRate => self.activity(db).await,
            Watch::OldestUnresolved => self.oldest(db).await,
            Watch::NewCause => self.new_causes(db).await,
            Watch::DestinationDown => self.destinations(db).await,
            Watch::ExportDuration | Watch::ExportFailures => self.recipes(db).await,
            Watch::ExportFailed | Watch::ExportReady => self.exports(db).await,
            Watch::BridgeDown => broken(db, bridges).await,
            Watch::DeletionOverdue => overdue(db).await,
            Watch::DutyStalled => stalled(db).await,
        }
    }

    async fn matches(&self, db: &Db) -> Result<Vec<Sighting>> {
        let ago = |window: Span| Value::exact(&format!("-{window}").replace(' ', ""));
        let recent = |window| self.filter.and(Term::Compare(Subject::Field(Field::Failed), Order::Above, ago(window)));
        let filter: Filter = self.window.map_or_else(|| self.filter.clone(), recent);
        let (groups, is_exact) = survey::groups(db, &filter).await?;
        let sighting = |(count, limit)| {
            let title = format!("{}: {}{count} matching, {limit}", self.name, if is_exact { "" } else { "at least " });
            Sighting { subject: String::new(), title, path: entries_path(&filter) }
        };
        Ok(self.breach(groups.values().sum::<i64>() as f64).map(sighting).into_iter().collect())
    }

    async fn activity(&self, db: &Db) -> Result<Vec<Sighting>> {
        let (span, window) = (self.window(), Window::last(self.window()));
        let activity = figures::activity(db, Some(window)).await?;
        let sighting = |source: sources::row::Model| {
            let total = activity.get(&source.id).copied().unwrap_or_default();
            let (rates, tried) = (Rates::of(total, window.start), "status:dead,waiting attempts>0".to_owned());
            let (what, value, filter) = match self.watch {
                Watch::Arrivals => {
                    ("failures", total.failed as f64, format!("failed>-{}", span.to_string().replace(' ', "")))
                }
                Watch::RetryRate => ("retries a second", rates.retry_rate, tried),
                Watch::TimeToRetry => ("mean time to retry", rates.time_to_retry?, "status:waiting".into()),
                _ => ("success after retry", rates.success_rate.filter(|_| total.attempts >= FEWEST_ATTEMPTS)?, tried),
            };
            let (value, limit) = self.breach(value)?;
            let title = format!("{}: {value} {what} over the last {}, {limit}", source.name, in_words(span));
            Some(Sighting { path: in_source(&source.name, &filter), subject: source.name, title })
        };
        let sources = sources::by_id(db.orm()).await?.into_values();
        Ok(sources.filter(|source| self.is_about(&source.name)).filter_map(sighting).collect())
    }

    async fn oldest(&self, db: &Db) -> Result<Vec<Sighting>> {
        let sighting = |oldest: figures::Oldest| {
            let (age, limit) = self.breach(oldest.age_seconds() as f64)?;
            let title = format!("{}: an entry has been unresolved for {age}, {limit}", oldest.source);
            let filter = format!("status:dead,waiting,retrying,resent failed<-{}s", self.above? as u64);
            Some(Sighting { path: in_source(&oldest.source, &filter), subject: oldest.source, title })
        };
        Ok(figures::oldest(db)
            .await?
            .into_iter()
            .filter(|oldest| self.is_about(&oldest.source))
            .filter_map(sighting)
            .collect())
    }

    async fn new_causes(&self, db: &Db) -> Result<Vec<Sighting>> {
        let causes = sqlx::query_as::<_, (i64, String, String)>(
            "select c.id, s.name, left(c.error_type, 80) from restante.cause c join restante.source s on s.id = c.source_id
             where c.first_seen > now() - $1 and $2 > (
                 select count(*) from restante.cause earlier
                 where earlier.source_id = c.source_id and earlier.id < c.id and earlier.first_seen > c.first_seen - $1)",
        );
        let causes = causes.bind(self.window().whole()).bind(MOST_NEW_CAUSES).fetch_all(db.pool()).await?;
        let sighting = |(id, source, kind): (i64, String, String)| {
            let title = format!("{source}: cause {id} is new{}{kind}", if kind.is_empty() { "" } else { ", " });
            Sighting { subject: id.to_string(), title, path: format!("/causes/{id}") }
        };
        Ok(causes.into_iter().filter(|(_, source, _)| self.is_about(source)).map(sighting).collect())
    }

    async fn destinations(&self, db: &Db) -> Result<Vec<Sighting>> {
        let is_down = |source: &sources::row::Model| source.down_since.is_some() && source.destination.is_some();
        let sighting = |source: sources::row::Model| Sighting {
            title: format!("{}: its destination is down", source.name),
            path: in_source(&source.name, "status:waiting"),
            subject: source.name,
        };
        let sources = sources::by_id(db.orm()).await?.into_values();
        Ok(sources.filter(is_down).filter(|source| self.is_about(&source.name)).map(sighting).collect())
    }

    async fn recipes(&self, db: &Db) -> Result<Vec<Sighting>> {
        let span = self.window();
        let recipes = exports::figures::since(db, &Actor::system("(scheduler)"), chrono::Utc::now() - span.0).await?;
        let sighting = |figures: exports::figures::RecipeFigures| {
            let (what, value, state) = match self.watch {
                Watch::ExportDuration => ("mean time to build", figures.mean_build_seconds()?, "READY,EXPIRED"),
                _ => ("failed", figures.failed as f64, "FAILED"),
            };
            let ((value, limit), recipe) = (self.breach(value)?, figures.recipe);
            let title = format!("Exports of {recipe}: {value} {what} over the last {}, {limit}", in_words(span));
            Some(Sighting { path: format!("/exports?state={state}&recipe={recipe}"), subject: recipe, title })
        };
        Ok(recipes.into_iter().filter(|figures| self.is_about(&figures.recipe)).filter_map(sighting).collect())
    }

    async fn exports(&self, db: &Db) -> Result<Vec<Sighting>> {
        let (what, sql) = match self.watch {
            Watch::ExportReady => {
                ("is ready", "select id, recipe, schedule from restante.export where ready_at > now() - $1")
            }
            _ => (
                "failed",
                "select id, recipe, schedule from restante.export where state = 'FAILED' and end_reason is null and ended_at > now() - $1",
            ),
        };
        let exports: Vec<(i64, String, Option<String>)> =
            sqlx::query_as(sql).bind(self.window().whole()).fetch_all(db.pool()).await?;
        let sighting = |(id, recipe, schedule): (i64, String, Option<String>)| Sighting {
            subject: id.to_string(),
            title: format!(
                "Export {id}, of {}, {what}",
                schedule.map_or(recipe, |name| format!("the schedule {name}"))
            ),
            path: format!("/exports/{id}"),
        };
        Ok(exports.into_iter().filter(|(_, recipe, _)| self.is_about(recipe)).map(sighting).collect())
    }
}

async fn broken(db: &Db, names: &[String]) -> Result<Vec<Sighting>> {
    let sighting = |bridge: bridges::BridgeState| Sighting {
        title: format!("The bridge {} is not draining", bridge.name),
        path: "/settings".into(),
        subject: bridge.name,
    };
    Ok(bridges::states(db, names).await?.into_iter().filter(|bridge| bridge.error.is_some()).map(sighting).collect())
}

async fn overdue(db: &Db) -> Result<Vec<Sighting>> {
    let (_, _, overdue) = exports::figures::backlog(db).await?;
    let title = format!("Packages past their expiry that could not be deleted: {overdue}");
    Ok(Vec::from_iter((overdue > 0).then(|| Sighting {
        subject: String::new(),
        title,
        path: "/audit?state=overdue".into(),
    })))
}

async fn stalled(db: &Db) -> Result<Vec<Sighting>> {
    let stalled: Vec<_> =
        duties::list(db).await?.into_iter().filter(|duty| duty.is_stalled).map(|duty| duty.name).collect();
    let title = format!("Background work has stalled: {}", stalled.join(", "));
    Ok(Vec::from_iter((!stalled.is_empty()).then(|| Sighting {
        subject: String::new(),
        title,
        path: "/settings".into(),
    })))
}
