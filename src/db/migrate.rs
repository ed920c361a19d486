//! Brings the schema up to date.

use restante_migration::{Migrator, MigratorTrait};
use sea_orm::{ConnectionTrait, TransactionTrait};

use super::{Db, LOCK_SPACE, Lock};
use crate::{Error, Result};

const NO_RIGHT: &str = "42501";

impl Db {
    /// Fails if the schema is there and cannot be used.
    pub async fn is_up_to_date(&self) -> Result<bool> {
        let applied = sqlx::query_scalar("select version from restante.migration order by 1").fetch_all(&self.pool);
        let known: Vec<_> = Migrator::migrations().iter().map(|migration| migration.name().to_owned()).collect();
        match applied.await.map_err(Error::from) {
            Ok::<Vec<String>, _>(applied) if known.starts_with(&applied) => Ok(applied == known),
            Ok(_) => Err(Error::Conflict("this database's schema was made by another version of Restante".into())),
            Err(error) if error.sql_state().as_deref() == Some(NO_RIGHT) => Err(Error::Forbidden(
                "this role may not use the schema `restante`; its owner must run the grants in docs/security.md".into(),
            )),
            Err(_) => Ok(false),
        }
    }

    /// Any number of processes may do so at once. With nothing to do, it needs no right beyond reading.
    pub async fn migrate(&self) -> Result<()> {
        if self.is_up_to_date().await? {
            return Ok(());
        }
        self.apply().await.map_err(|error| match error.sql_state().as_deref() {
            Some(NO_RIGHT) => Error::Forbidden(format!(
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
