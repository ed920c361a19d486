//! What a cause's entries have in common: the payload values that set them apart from the source's others.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::{CauseId, causes, json, query::Query, scan::Scan};
use crate::{
    Result,
    actor::Actor,
    db::Db,
    filter::{Field, Filter, Root, Step, Subject, Term, Value},
    text,
};

const SAMPLE: usize = 300;

/// A sample is drawn from this many of the newest entries, so that it is not one moment's traffic.
const DRAWN_FROM: usize = 5000;

/// Many values are compared, so only a difference of this many standard errors is not chance.
const SIGNIFICANT: f64 = 3.5;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Trait {
    pub path: String,
    /// Absent if the trait is that the path is missing.
    pub value: Option<String>,
    /// The filter that finds the cause's entries with this trait.
    pub filter: String,
    /// From 0 to 1, among the cause's entries and among the source's others.
    pub share: f64,
    pub share_of_others: f64,
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Traits {
    pub traits: Vec<Trait>,
    pub sampled: usize,
    pub others_sampled: usize,
}

/// How many of some payloads have each path (with no value) and each value at it.
pub(super) struct Census {
    pub payloads: usize,
    pub counts: BTreeMap<(Vec<Step>, Option<Value>), usize>,
}

impl Census {
    fn share(&self, key: &(Vec<Step>, Option<Value>)) -> f64 {
        let present = self.counts.get(key).copied().unwrap_or(0) as f64 / self.payloads.max(1) as f64;
        if key.1.is_some() { present } else { 1.0 - present }
    }

    /// Of `size` of the `drawn_from` newest entries that match.
    pub async fn take(db: &Db, filter: &Filter, root: Root, size: usize, drawn_from: usize) -> Result<Self> {
        let query = Query::compile(db, filter).await?;
        let mut ids = Scan::new(db, &query, i64::MAX, Duration::from_millis(150)).await?.ids(drawn_from).await?;
        // By a hash and not by a stride, which could fall in step with a pattern in the traffic.
        ids.sort_by_key(|id| {
            (id.0 as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29).wrapping_mul(0xBF58_476D_1CE4_E5B9)
        });
        ids.truncate(size);
        let documents: Vec<Option<String>> = sqlx::query_scalar(
            "select case $2 when 'payload' then payload when 'context' then context else header_index end::text
             from restante.entry_content where id = any($1) and coalesce(octet_length(body), 0) <= 65536",
        )
        .bind(ids)
        .bind(root)
        .fetch_all(db.pool())
        .await?;
        Ok(tokio::task::spawn_blocking(move || Self::count(documents.into_iter().flatten())).await?)
    }

    fn count(documents: impl Iterator<Item = String>) -> Self {
        let mut census = Self { payloads: 0, counts: BTreeMap::new() };
        for document in documents {
            census.payloads += 1;
            let mut last_path = None;
            for (path, value) in json::leaves(&document) {
                if last_path.as_ref() != Some(&path) {
                    *census.counts.entry((path.clone(), None)).or_default() += 1;
                    last_path = Some(path.clone());
                }
                *census.counts.entry((path, Some(value))).or_default() += 1;
            }
        }
        census
    }
}

pub async fn traits(db: &Db, actor: &Actor, id: CauseId) -> Result<Traits> {
    let (cause, _) = causes::get(db, actor, id).await?;
    let of_cause = Filter::from(Term::is(Field::Cause, id));
    let of_others =
        Filter::And(vec![Term::is(Field::Source, &cause.source).into(), Filter::Not(Box::new(of_cause.clone()))]);
    let (these, others) = tokio::try_join!(
        Census::take(db, &of_cause, Root::Payload, SAMPLE, DRAWN_FROM),
        Census::take(db, &of_others, Root::Payload, SAMPLE, DRAWN_FROM),
    )?;

    let values =
        these.counts.keys().filter(|(_, value)| value.as_ref().is_some_and(|value| text::time(&value.text).is_none()));
    let absences = others.counts.keys().filter(|(_, value)| value.is_none());
    let mut traits = Vec::new();
    for key in values.chain(absences) {
        let (share, share_of_others) = (these.share(key), others.share(key));
        let (n, m) = (these.payloads as f64, others.payloads as f64);
        let pooled = (share * n + share_of_others * m) / (n + m);
        let standard_error = (pooled * (1.0 - pooled) * (1.0 / n + 1.0 / m)).sqrt();
        let lead = share - share_of_others;
        if share * n >= 3.0 && lead >= 0.25 && share >= 1.5 * share_of_others && lead > SIGNIFICANT * standard_error {
            let subject = Subject::Path(Root::Payload, key.0.clone());
            let term = match &key.1 {
                Some(value) => Term::Is(subject.clone(), vec![value.clone()]).into(),
                None => Filter::Not(Box::new(Term::Has(subject.clone()).into())),
            };
            let (path, filter) = (subject.to_string(), Filter::And(vec![of_cause.clone(), term]).to_string());
            traits.push(Trait {
                path,
                value: key.1.as_ref().map(|value| value.text.clone()),
                filter,
                share,
                share_of_others,
            });
        }
    }
    traits.sort_by(|a, b| (b.share - b.share_of_others).total_cmp(&(a.share - a.share_of_others)));
    traits.truncate(8);
    Ok(Traits { traits, sampled: these.payloads, others_sampled: others.payloads })
}
