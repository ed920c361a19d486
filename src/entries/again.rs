//! Recognises reports that are about an entry that exists: a repeat of it, or its failing again.

use std::collections::{BTreeMap, HashMap};

use super::{
    EntryId, OperationId, Status,
    ledger::{self, Changes, Held, Slot, column},
    store::{Arrival, Digest},
};
use crate::{
    Result, Time,
    db::Tx,
    destinations::{Outcome, Verdict},
};

/// Points such arrivals at their entries, and reopens those that have failed again.
pub(super) async fn recognise(
    tx: &mut Tx,
    arrivals: &mut [Arrival<'_>],
    changes: &mut Changes,
    now: Time,
) -> Result<()> {
    disown_strangers(tx, arrivals).await?;
    let mut owners = claim_identities(tx, arrivals).await?;
    let in_flight = in_flight(tx, arrivals).await?;
    let named = arrivals.iter().filter_map(|arrival| arrival.retry_of);
    let owning = owners.values().copied().filter(|id| arrivals.binary_search_by_key(id, |arrival| arrival.id).is_err());
    let candidates: Vec<_> = named.chain(owning).chain(in_flight.values().flatten().map(|(id, _)| *id)).collect();
    if !candidates.is_empty() {
        plan_afresh(tx).await?;
    }
    let held: HashMap<_, _> = ledger::lock(tx, &candidates).await?.into_iter().map(|entry| (entry.id, entry)).collect();

    // The entry that each identity has in this batch, and the report by which each entry failed again.
    let (mut settled, mut failed) = (HashMap::<Digest, EntryId>::new(), BTreeMap::<EntryId, usize>::new());
    for (index, arrival) in arrivals.iter_mut().enumerate() {
        let report = arrival.report;
        let live = |id: &EntryId| {
            held.get(id).filter(|entry| entry.source_id == arrival.source.id && entry.status != Status::Purged)
        };
        let named = arrival.retry_of.as_ref().and_then(live);
        let by_key = arrival.identity.and_then(|identity| live(&owners[&identity]));
        let by_body = || {
            let same_body = in_flight.get(&(arrival.source.id, arrival.digest))?.iter();
            // Two keys that differ are two events, an edited copy is never the original, and a broker's
            // message that is a replay says so.
            let same_event = same_body.filter(|(_, has_key)| {
                !(*has_key && report.key.is_some()) && report.edit_of.is_none() && report.envelope.is_none()
            });
            let under_way = same_event.filter_map(|(id, _)| live(id)).filter(|entry| entry.status == Status::Retrying);
            under_way.min_by_key(|entry| {
                failed.contains_key(&entry.id) || entry.slot.as_ref().is_some_and(|slot| slot.reported.is_some())
            })
        };
        let earlier_in_batch = arrival.identity.and_then(|identity| settled.get(&identity));
        match (named.or(by_key).or_else(by_body), earlier_in_batch) {
            (Some(entry), _) => {
                (arrival.id, arrival.is_new) = (entry.id, false);
                let was_handled = entry.attempts > 0 || entry.status == Status::Resolved;
                if named.is_some() || was_handled && !report.needs_a_person {
                    failed.insert(entry.id, index);
                }
            }
            (None, Some(id)) => (arrival.id, arrival.is_new) = (*id, false),
            (None, None) => {}
        }
        if let Some(identity) = arrival.identity.filter(|_| by_key.is_none()) {
            settled.entry(identity).or_insert(arrival.id);
        }
    }

    settled.retain(|identity, id| owners.remove(identity) != Some(*id));
    repoint_identities(tx, settled, arrivals).await?;
    let failed: Vec<_> = failed.into_iter().map(|(id, index)| (&held[&id], &arrivals[index])).collect();
    fail_again(tx, failed, changes, now).await
}

/// For looking up entries: only a plan made for their ids leaves the other partitions alone.
async fn plan_afresh(tx: &mut Tx) -> Result<()> {
    Ok(sqlx::raw_sql("set local plan_cache_mode = force_custom_plan").execute(tx.sql()).await.map(drop)?)
}

/// Consumers copy headers onto the messages that they send on, so one from a broker is the entry that it names only
/// if it has that entry's body.
async fn disown_strangers(tx: &mut Tx, arrivals: &mut [Arrival<'_>]) -> Result<()> {
    let mut named: Vec<_> =
        arrivals.iter_mut().filter(|a| a.retry_of.is_some() && a.report.envelope.is_some()).collect();
    if !named.is_empty() {
        let bodies = sqlx::query_as("select id, digest from restante.entry where id = any($1)");
        let bodies: Vec<(EntryId, Digest)> = bodies.bind(column(&named, |a| a.retry_of)).fetch_all(tx.sql()).await?;
        let bodies: HashMap<_, _> = bodies.into_iter().collect();
        named.iter_mut().for_each(|a| a.retry_of = a.retry_of.filter(|id| bodies.get(id) == Some(&a.digest)));
    }
    Ok(())
}

/// Gives each identity to its first arrival unless it has an entry, locks it, and returns whose it is.
async fn claim_identities(tx: &mut Tx, arrivals: &[Arrival<'_>]) -> Result<HashMap<Digest, EntryId>> {
    // In order, so that two batches with the same keys do not deadlock.
    let claims: BTreeMap<_, _> =
        arrivals.iter().rev().filter_map(|arrival| Some((arrival.identity?, arrival.id))).collect();
    if claims.is_empty() {
        return Ok(HashMap::new());
    }
    let taken: Vec<(Digest, EntryId)> = sqlx::query_as(
        "with claimed as (
             insert into restante.entry_identity as i select * from unnest($1, $2)
             on conflict (identity) do update set entry_id = i.entry_id returning *)
         select * from claimed where entry_id <> all($2)",
    )
    .bind(claims.keys().map(|identity| &identity[..]).collect::<Vec<_>>())
    .bind(claims.values().collect::<Vec<_>>())
    .fetch_all(tx.sql())
    .await?;
    Ok(claims.into_iter().chain(taken).collect())
}

/// Corrects identities whose entry was purged or is gone, and drops those that no new entry came to have.
async fn repoint_identities(tx: &mut Tx, owners: HashMap<Digest, EntryId>, arrivals: &[Arrival<'_>]) -> Result<()> {
    if owners.is_empty() {
        return Ok(());
    }
    let new: HashMap<_, _> = arrivals.iter().filter(|a| a.is_new).filter_map(|a| Some((a.identity?, a.id))).collect();
    sqlx::query(
        "with owner as (select * from unnest($1, $2) o (identity, entry_id)),
         dropped as (delete from restante.entry_identity i using owner o where i.identity = o.identity and o.entry_id is null)
         update restante.entry_identity i set entry_id = o.entry_id from owner o
         where i.identity = o.identity and o.entry_id is not null",
    )
    .bind(owners.keys().map(|identity| &identity[..]).collect::<Vec<_>>())
    .bind(owners.keys().map(|identity| new.get(identity).copied()).collect::<Vec<_>>())
    .execute(tx.sql())
    .await?;
    Ok(())
}

/// The entries under way that have one of these bodies, and whether each has a key.
async fn in_flight(tx: &mut Tx, arrivals: &[Arrival<'_>]) -> Result<HashMap<(i64, Digest), Vec<(EntryId, bool)>>> {
    let mut sources = column(arrivals, |arrival| arrival.source.id);
    sources.dedup();
    let leased: Vec<EntryId> = sqlx::query_scalar(
        "select entry_id from restante.schedule
         where lease_id = any(array(select id from restante.lease where source_id = any($1)))",
    )
    .bind(sources)
    .fetch_all(tx.sql())
    .await?;
    let mut found = HashMap::<_, Vec<_>>::new();
    if leased.is_empty() {
        return Ok(found);
    }
    plan_afresh(tx).await?;
    let rows: Vec<(i64, Digest, EntryId, bool)> = sqlx::query_as(
        "select source_id, digest, id, (select key is not null from restante.entry_content c where c.id = e.id and c.id = any($1))
         from restante.entry e where id = any($1) and digest = any($2) order by id",
    )
    .bind(leased)
    .bind(column(arrivals, |arrival| &arrival.digest[..]))
    .fetch_all(tx.sql())
    .await?;
    for (source, digest, id, has_key) in rows {
        found.entry((source, digest)).or_default().push((id, has_key));
    }
    Ok(found)
}

async fn fail_again(tx: &mut Tx, failed: Vec<(&Held, &Arrival<'_>)>, changes: &mut Changes, now: Time) -> Result<()> {
    if failed.is_empty() {
        return Ok(());
    }
    // A report about an earlier attempt corrects that attempt's record, and no more.
    let number = |(entry, arrival): &(&Held, &Arrival)| {
        arrival
            .report
            .attempt
            .filter(|number| (1..entry.attempts).contains(number) && arrival.retry_of == Some(entry.id))
    };
    let reply = |(_, arrival): &(&Held, &Arrival)| {
        Outcome::new(Verdict::Failed, &format!("reported by the consumer: {}", arrival.report.error.headline())).reply
    };
    let overruled: Vec<(EntryId, Option<OperationId>, Time)> = sqlx::query_as(
        "with report as (select * from unnest($1, $2, $3) r (id, number, reply))
         update restante.attempt a set result = 'failed', reply = r.reply from report r
         where a.entry_id = r.id and a.entry_id = any($1) and a.number = r.number and a.result in ('delivered', 'resent')
         returning a.entry_id, a.operation_id, a.started_at",
    )
    .bind(column(&failed, |item| item.0.id))
    .bind(column(&failed, |item| number(item).unwrap_or(item.0.attempts)))
    .bind(column(&failed, reply))
    .fetch_all(tx.sql())
    .await?;
    for (id, operation, started_at) in overruled {
        changes.count_outcome(operation, -1, 1);
        if let Ok(index) = failed.binary_search_by_key(&id, |item| item.0.id) {
            changes.activity.at(failed[index].0.cause_id, started_at).delivered -= 1;
        }
    }

    let current: Vec<_> = failed.into_iter().filter(|item| number(item).is_none()).collect();
    // An attempt under way keeps its lease, so that no second worker gets the entry; settling finds the report.
    sqlx::query(
        "with report as (select * from unnest($1, $2, $3, $4, $5) r (id, reply, cause_id, error_type, error)),
         noted as (update restante.schedule s set reported = r.reply from report r
                   where s.entry_id = r.id and s.lease_id is not null)
         update restante.entry e set cause_id = r.cause_id, later_error_type = r.error_type, later_error = r.error
         from report r where e.id = r.id and e.id = any($1) and (r.error <> '' or r.error_type is not null)",
    )
    .bind(column(&current, |item| item.0.id))
    .bind(column(&current, reply))
    .bind(column(&current, |item| item.1.cause))
    .bind(column(&current, |item| item.1.report.error.kind.as_deref()))
    .bind(column(&current, |item| item.1.report.error.message.as_str()))
    .execute(tx.sql())
    .await?;
    for (entry, arrival) in current {
        if matches!(entry.status, Status::Resolved | Status::Resent) {
            changes.activity.at(arrival.cause, now).failed += 1;
            changes.follow_policy(entry, arrival.source, None, Slot::default());
        }
    }
    Ok(())
}
