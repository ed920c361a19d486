//! Drains the inbox of `restante.dead_letter` from a consumer's own database.

use sqlx::PgPool;

use super::{Feed, Inlet, LULL, Taken};
use crate::{Error, Result, entries::inbox, error::describe_sql};

/// The SQL that installs the function and its inbox.
pub fn inbox_sql() -> String {
    format!(
        "begin;\n\ncreate schema if not exists restante;\n\n{}\ncommit;\n\n\
         -- Then, for the role that reports and for the one that Restante connects as:\n\
         --   grant usage on schema restante to SERVICE, BRIDGE;\n\
         --   grant execute on function restante.dead_letter to SERVICE;\n\
         --   grant select, delete on restante.inbox to BRIDGE;\n",
        restante_migration::INBOX
    )
}

/// It holds no transaction and no lock in the other database while it waits for ours.
pub(super) struct Inbox {
    pool: PgPool,
    given: Vec<i64>,
    was_empty: bool,
}

fn failed(error: sqlx::Error) -> Error {
    Error::Unavailable(format!("its database failed: {}", describe_sql(&error)))
}

impl Inbox {
    pub fn new(pool: PgPool) -> Self {
        Self { pool, given: Vec::new(), was_empty: false }
    }
}

#[async_trait::async_trait]
impl Inlet for Inbox {
    async fn open(&self) -> Result<Box<dyn Feed>> {
        self.check().await?;
        Ok(Box::new(Self::new(self.pool.clone())))
    }

    async fn check(&self) -> Result<()> {
        let look = sqlx::query_as(
            "select to_regclass('restante.entry') is not null, has_table_privilege(to_regclass('restante.inbox'), 'select')
                                                           and has_table_privilege(to_regclass('restante.inbox'), 'delete')",
        );
        let fault = match look.fetch_one(&self.pool).await.map_err(failed)? {
            (false, Some(true)) => return Ok(()),
            (true, _) => "its database is one that a Restante runs on, and drains by itself",
            (_, Some(false)) => "its role needs `select` and `delete` on restante.inbox",
            (_, None) => "its database has no inbox; run the output of `restante inbox-sql` there",
        };
        Err(Error::Unavailable(fault.into()))
    }
}

#[async_trait::async_trait]
impl Feed for Inbox {
    async fn next(&mut self) -> Result<Vec<Taken>> {
        if self.was_empty {
            tokio::time::sleep(LULL / 2).await;
        }
        let rows = inbox::peek(&self.pool).await.map_err(failed)?;
        self.was_empty = rows.is_empty();
        self.given.extend(rows.iter().map(|(id, _)| *id));
        // The time tells it from a row of the same id in another inbox, or in one that was made anew.
        let taken = |(id, report): (i64, crate::entries::Report)| Taken {
            identity: Some(format!("{id} {:?}", report.failed_at)),
            report,
            is_first_delivery: false,
        };
        Ok(rows.into_iter().map(taken).collect())
    }

    async fn acknowledge(&mut self) -> Result<()> {
        if !self.given.is_empty() {
            let delete =
                sqlx::query("delete from restante.inbox where id = any($1)").bind(std::mem::take(&mut self.given));
            delete.execute(&self.pool).await.map_err(failed)?;
        }
        Ok(())
    }
}
