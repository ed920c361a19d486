//! The figures in Prometheus's text format. They come from the database, so every process gives the same.

use std::collections::{BTreeMap, HashMap};

use prometheus::{
    TextEncoder,
    proto::{Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType},
};

use crate::{
    Engine, Result, Time,
    actor::{Actor, Permission},
    duties,
    entries::{
        Status,
        figures::{self, Period, Rates},
        rollups::Happenings,
    },
    exports::{self, figures::BUILD_SECONDS},
    sources::{self, Source},
};

/// Any producer can make a source, so those past this many, unless they have a destination, share one label.
const MOST_SOURCES: usize = 100;
const OTHERS: &str = "(other)";

#[derive(Default)]
struct Page(BTreeMap<&'static str, MetricFamily>);

impl Page {
    fn add(&mut self, name: &'static str, help: &str, kind: MetricType, labels: &[(&str, &str)], mut metric: Metric) {
        let family = self.0.entry(name).or_default();
        family.set_name(format!("restante_{name}"));
        family.set_help(help.into());
        family.set_field_type(kind);
        let pair = |(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value((*value).into());
            pair
        };
        metric.set_label(labels.iter().map(pair).collect());
        family.mut_metric().push(metric);
    }

    /// A counter if its name says so, and otherwise a gauge. With no value it is left out.
    fn put(&mut self, name: &'static str, help: &str, labels: &[(&str, &str)], value: impl Into<Option<f64>>) {
        let Some(value) = value.into() else { return };
        let (mut metric, mut counter, mut gauge) = (Metric::default(), Counter::default(), Gauge::default());
        counter.set_value(value);
        gauge.set_value(value);
        metric.set_counter(counter);
        metric.set_gauge(gauge);
        self.add(
            name,
            help,
            if name.ends_with("_total") { MetricType::COUNTER } else { MetricType::GAUGE },
            labels,
            metric,
        );
    }
}

impl Engine {
    pub async fn metrics(&self, actor: &Actor) -> Result<String> {
        actor.require(Permission::Monitor)?;
        let mut page = Page::default();
        self.source_metrics(&mut page).await?;
        self.export_metrics(actor, &mut page).await?;
        for duty in duties::list(&self.db).await? {
            let time = duty.succeeded_at.map_or(0, |time| time.timestamp()) as f64;
            page.put(
                "duty_last_success_timestamp_seconds",
                "When the duty last made a pass without error.",
                &[("duty", &duty.name)],
                time,
            );
            page.put(
                "duty_stalled",
                "Whether the duty is five minutes past its time.",
                &[("duty", &duty.name)],
                f64::from(duty.is_stalled),
            );
        }
        for bridge in self.bridges_now().await? {
            let labels = [("bridge", bridge.name.as_str())];
            page.put("bridge_up", "Whether the bridge is draining.", &labels, f64::from(bridge.error.is_none()));
            page.put("bridge_messages_total", "Messages that the bridge has stored.", &labels, bridge.taken as f64);
        }
        page.put("alerts_firing", "Alerts that are firing.", &[], self.alerts.firing(actor).await?.len() as f64);
        for notifier in self.alerts.notifier_health().await? {
            page.put(
                "notifications_waiting",
                "Notifications that have not been taken.",
                &[("notifier", &notifier.name)],
                notifier.waiting as f64,
            );
        }
        if let Some(state) = self.replica.as_ref().map(|replica| replica.state()) {
            page.put(
                "replica_in_use",
                "Whether this process reads lists from the replica.",
                &[],
                f64::from(state.is_in_use),
            );
            page.put(
                "replica_lag_seconds",
                "How far the replica is behind.",
                &[],
                state.lag_seconds.map(|lag| lag as f64),
            );
        }
        let families: Vec<_> = page.0.into_values().collect();
        Ok(TextEncoder::new().encode_to_string(&families).map_err(std::io::Error::other)?)
    }

    async fn source_metrics(&self, page: &mut Page) -> Result<()> {
        let (db, mut all) = (&self.db, sources::all(&self.db).await?);
        all.sort_by_key(|(id, _)| *id);
        let mut labelled = BTreeMap::<&str, Vec<&(i64, Source)>>::new();
        for (rank, each) in all.iter().enumerate() {
            let has_own = rank < MOST_SOURCES || each.1.destination.is_some();
            labelled.entry(if has_own { &each.1.name } else { OTHERS }).or_default().push(each);
        }
        let mut windows = Vec::new();
        for period in [Period::TwoHours, Period::Day] {
            windows.push((period, period.window().start, figures::activity(db, Some(period.window())).await?));
        }
        let (ever, oldest) = (figures::activity(db, None).await?, figures::oldest(db).await?);

        for (name, members) in labelled {
            let source = ("source", name);
            for status in Status::ALL {
                let entries: i64 = members.iter().filter_map(|(_, source)| source.entries.get(status)).sum();
                page.put("entries", "Entries, by status.", &[source, ("status", status.as_str())], entries as f64);
            }
            let oldest = oldest.iter().find(|oldest| members.iter().any(|(_, source)| source.name == oldest.source));
            let age = oldest.map_or(0, figures::Oldest::age_seconds) as f64;
            page.put(
                "oldest_unresolved_age_seconds",
                "Since the oldest unresolved entry failed, or 0.",
                &[source],
                age,
            );
            if let [(_, Source { destination: Some(_), down_since, paused, .. })] = members[..] {
                page.put(
                    "destination_up",
                    "Whether the destination is not known to be down.",
                    &[source],
                    f64::from(down_since.is_none()),
                );
                page.put("source_paused", "Whether the source is paused.", &[source], f64::from(*paused));
            }
            let sum = |activity: &HashMap<i64, Happenings>| {
                let mut total = Happenings::default();
                members.iter().filter_map(|(id, _)| activity.get(id)).for_each(|each| total += *each);
                total
            };
            let total = sum(&ever);
            page.put(
                "arrivals_total",
                "Entries that arrived, or failed again after being resolved or resent.",
                &[source],
                total.failed as f64,
            );
            page.put("recoveries_total", "Entries that became resolved.", &[source], total.recovered as f64);
            page.put("attempts_total", "Attempts that ended.", &[source], total.attempts as f64);
            page.put(
                "attempt_failures_total",
                "Attempts that failed.",
                &[source],
                (total.attempts - total.delivered) as f64,
            );
            for (period, start, activity) in &windows {
                let (labels, total) = ([source, ("window", period.as_str())], sum(activity));
                let rates = Rates::of(total, *start);
                page.put("recent_arrivals", "Arrivals in the window.", &labels, total.failed as f64);
                page.put("retry_rate", "Attempts a second in the window.", &labels, rates.retry_rate);
                page.put(
                    "time_to_retry_seconds",
                    "The mean time from arrival to first attempt in the window.",
                    &labels,
                    rates.time_to_retry,
                );
                page.put(
                    "retry_success_ratio",
                    "The share of the window's attempts that succeeded.",
                    &labels,
                    rates.success_rate,
                );
            }
        }
        Ok(())
    }

    async fn export_metrics(&self, actor: &Actor, page: &mut Page) -> Result<()> {
        let (pending, running, overdue) = exports::figures::backlog(&self.db).await?;
        for (state, count) in [("pending", pending), ("running", running), ("overdue", overdue)] {
            page.put(
                "export_backlog",
                "Exports that wait to be built or to be deleted.",
                &[("state", state)],
                count as f64,
            );
        }
        let mut recipes = exports::figures::since(&self.db, actor, Time::default()).await?;
        // A counter that begins at zero shows its first rise.
        for recipe in self.exports.recipes.keys() {
            if !recipes.iter().any(|figures| figures.recipe == *recipe) {
                recipes.push(exports::figures::RecipeFigures { recipe: recipe.clone(), ..Default::default() });
            }
        }
        for figures in &recipes {
            let recipe = ("recipe", figures.recipe.as_str());
            for (outcome, count) in
                [("ready", figures.built), ("failed", figures.failed), ("cancelled", figures.cancelled)]
            {
                page.put(
                    "exports_total",
                    "Exports, by how their building ended.",
                    &[recipe, ("outcome", outcome)],
                    count as f64,
                );
            }
            let bucket = |(index, bound): (usize, f64)| {
                let mut bucket = Bucket::default();
                bucket.set_upper_bound(bound);
                bucket.set_cumulative_count(figures.built_within.get(index).map_or(0, |count| *count as u64));
                bucket
            };
            let (mut metric, mut histogram) = (Metric::default(), Histogram::default());
            histogram.set_bucket(BUILD_SECONDS.into_iter().enumerate().map(bucket).collect());
            histogram.set_sample_count(figures.built as u64);
            histogram.set_sample_sum(figures.build_seconds);
            metric.set_histogram(histogram);
            page.add(
                "export_duration_seconds",
                "How long packages took to build.",
                MetricType::HISTOGRAM,
                &[recipe],
                metric,
            );
        }
        Ok(())
    }
}
