//! The one-time link that creates the first admin.

use std::net::IpAddr;

use sea_orm::entity::prelude::*;

use super::{AccountKind::User, NewAccount, password, row, users::Login};
use crate::{
    Error, Result, Secret,
    actor::{Actor, Role},
    db::{Db, Lock},
};

/// The secret of a new link, good for a day, if there is no user yet.
pub async fn offer(db: &Db) -> Result<Option<Secret>> {
    if has_users(db.orm()).await? {
        return Ok(None);
    }
    let secret = Secret::random("");
    let insert = sqlx::query("insert into restante.setup_link values ($1, now() + interval '1 day')");
    insert.bind(secret.hash()).execute(db.pool()).await?;
    Ok(Some(secret))
}

/// Fails unless the link can still be used.
pub async fn check(db: &Db, secret: &Secret) -> Result<()> {
    let known = sqlx::query("select from restante.setup_link where secret_hash = $1 and expires_at > now()");
    if known.bind(secret.hash()).fetch_optional(db.pool()).await?.is_none() || has_users(db.orm()).await? {
        return Err(spent());
    }
    Ok(())
}

pub async fn create_admin(
    db: &Db,
    secret: &Secret,
    name: &str,
    password: &Secret,
    address: Option<IpAddr>,
) -> Result<Login> {
    check(db, secret).await?;
    let secret_hash = password::hash(password).await?;
    let mut tx = db.begin().await?;
    tx.lock(Lock::Accounts).await?;
    if has_users(&tx).await? {
        return Err(spent());
    }
    sqlx::query("delete from restante.setup_link").execute(tx.sql()).await?;
    let admin = NewAccount { kind: User, name, roles: &[Role::Admin], sources: &[], secret_hash };
    let admin = super::insert(&tx, &Actor { address, ..Actor::system("(setup link)") }, admin).await?;
    tx.commit().await?;
    Ok(Login::from(&admin))
}

async fn has_users(db: &impl ConnectionTrait) -> Result<bool> {
    Ok(row::active(User).one(db).await?.is_some())
}

fn spent() -> Error {
    Error::Gone(
        "This set-up link has been used or has expired. While there is no user, each start prints a new one.".into(),
    )
}
