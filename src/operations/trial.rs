//! Judges the first few attempts of a retry, on which the rest depends.

use std::time::Duration;

use super::{State, row};
use crate::{Result, Time, db::Tx, destinations::Kind, sources};

/// A broker takes whatever it is given. What its consumer still rejects needs time to come back.
const ECHO: Duration = Duration::from_secs(5);

/// By how many the operation's failures lead its successes, and when the last outcome came.
pub(super) async fn lead(tx: &mut Tx, operation: i64) -> Result<(i64, Option<Time>)> {
    let sql = "select coalesce(sum(failed - succeeded), 0)::bigint, max(at) from restante.operation_outcome where operation_id = $1";
    Ok(sqlx::query_as(sql).bind(operation).fetch_one(tx.sql()).await?)
}

/// For an operation whose trial has all its outcomes: its next state, or nothing if it is too soon to say.
pub(super) async fn judge(tx: &mut Tx, operation: &row::Model, now: Time) -> Result<Option<State>> {
    let (lead, last) = lead(tx, operation.id).await?;
    if lead > operation.trial_lead {
        return Ok(Some(State::Halted));
    }
    let is_to_a_broker = sources::by_id(tx).await?.values().any(|source| {
        let kind = source.destination.as_deref().and_then(|kind| kind.parse().ok());
        operation.preview.sources.contains_key(&source.name) && kind.is_some_and(Kind::is_broker)
    });
    Ok((!is_to_a_broker || last.is_none_or(|last| last + ECHO <= now)).then_some(State::Running))
}
