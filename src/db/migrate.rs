//! Brings the schema up to date.

use restante_migration::{Migrator, MigratorTrait};
use sea_orm::{ConnectionTrait, TransactionTrait};

use super::{Db, LOCK_SPACE, Lock};
use crate::{Error, Result};

impl Db {
    /// Any number of processes may do so at once. With nothing to do, it needs no right beyond reading.
    pub async fn migrate(&self) -> Result<()> {
        let applied = sqlx::query_scalar("select version from restante.migration order by 1").fetch_all(&self.pool);
        let known: Vec<_> = Migrator::migrations().iter().map(|migration| migration.name().to_owned()).collect();
        match applied.await {
            Ok::<Vec<String>, _>(applied) if applied == known => return Ok(()),
            Ok(applied) if !known.starts_with(&applied) => {
                return Err(Error::Conflict("this database's schema was made by another version of Restante".into()));
            }
            _ => {}
        }
        self.apply().await.map_err(|error| match error.sql_state().as_deref() {
            Some("42501") => Error::Forbidden(format!(
                "this role cannot bring the schema up to date ({error}); run `restante migrate` as the schema's owner"
            )),
            _ => error,
        })
    }

    async fn apply(&self) -> Result<()> {
        let tx = self.orm.begin().await?;
        tx.execute_unprepared(&format!(
            "select pg_advisory_xact_lock({LOCK_SPACE}, {});
             do $$ begin if to_regnamespace('restante') is null then create schema restante; end if; end $$;
             set local search_path = restante",
            Lock::Migrations as i32
        ))
        .await?;
        Migrator::up(&tx, None).await?;
        Ok(tx.commit().await?)
    }
}
