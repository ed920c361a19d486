//! A transaction that holds one source's row. Leases are made, renewed, settled and ended only here, so they
//! change one at a time across all processes.

use std::time::Duration;

use sea_orm::{
    ActiveModelTrait, ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QuerySelect, sea_query::LockType,
};

use super::settle::{Ending, Settlement};
use crate::{
    Error, Result, Time,
    db::{Db, Topic, Tx},
    entries::EntryId,
    sources::row,
    text,
};

id_type!(LeaseId);

impl LeaseId {
    pub(super) fn random() -> Self {
        Self(rand::random_range(1..i64::MAX))
    }
}

pub(super) struct Desk<'a> {
    db: &'a Db,
    pub tx: Tx,
    /// Changes to it are written on closing.
    pub source: row::Model,
    as_found: row::Model,
    pub now: Time,
    /// Whether an attempt that an operation is waiting for has ended.
    pub advanced_an_operation: bool,
}

impl<'a> Desk<'a> {
    pub async fn open(db: &'a Db, source: &str) -> Result<Self> {
        // A process that freezes here must not keep the source from all the others.
        let mut tx = db.begin_by_key("set local idle_in_transaction_session_timeout = '15s'").await?;
        let found =
            row::Entity::find().filter(row::Column::FoldedName.eq(text::fold(source))).lock(LockType::NoKeyUpdate);
        let source = found.one(&tx).await?.ok_or_else(|| Error::NotFound(format!("the source `{source}`")))?;
        Ok(Self { db, now: tx.now().await?, tx, as_found: source.clone(), source, advanced_an_operation: false })
    }

    pub async fn close(self) -> Result<()> {
        if self.source != self.as_found {
            self.source.into_active_model().reset_all().update(&self.tx).await?;
        }
        self.tx.commit().await?;
        if self.advanced_an_operation {
            self.db.nudge(Topic::Operations);
        }
        Ok(())
    }

    /// The live leases on the source, with their slots.
    pub async fn leases(&mut self) -> Result<Vec<(LeaseId, i32)>> {
        let live = sqlx::query_as("select id, slots from restante.lease where source_id = $1 and expires_at > $2");
        Ok(live.bind(self.source.id).bind(self.now).fetch_all(self.tx.sql()).await?)
    }

    /// Makes or renews a lease.
    pub async fn hold(&mut self, lease: LeaseId, slots: usize, length: Duration) -> Result<Time> {
        let upsert = sqlx::query(
            "insert into restante.lease values ($1, $2, $3, $4)
             on conflict (id) do update set slots = excluded.slots, expires_at = excluded.expires_at",
        );
        upsert
            .bind(lease)
            .bind(self.source.id)
            .bind(slots as i32)
            .bind(self.now + length)
            .execute(self.tx.sql())
            .await?;
        Ok(self.now + length)
    }

    /// Ends a lease. Entries still under it count as lapsed; returns how many.
    pub async fn release(&mut self, lease: LeaseId) -> Result<u64> {
        let left: Vec<EntryId> = sqlx::query_scalar(
            "with ended as (delete from restante.lease where id = $1) select entry_id from restante.schedule where lease_id = $1",
        )
        .bind(lease)
        .fetch_all(self.tx.sql())
        .await?;
        let lapsed: Vec<_> = left.into_iter().map(|entry| Settlement { entry, ending: Ending::Lapsed }).collect();
        Ok(self.settle(lease, &lapsed).await?.len() as u64)
    }

    pub async fn end_lapsed_leases(&mut self) -> Result<u64> {
        let lapsed = sqlx::query_scalar("select id from restante.lease where source_id = $1 and expires_at <= $2");
        let mut entries = 0;
        for lease in lapsed.bind(self.source.id).bind(self.now).fetch_all(self.tx.sql()).await? {
            entries += self.release(lease).await?;
        }
        Ok(entries)
    }
}
