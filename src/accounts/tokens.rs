//! API tokens, which are shown once and stored hashed.

use std::net::IpAddr;

use sea_orm::entity::prelude::*;

use super::{AccountKind::Token, NewAccount, row};
use crate::{
    Error, Result, Secret,
    actor::{Actor, Permission, Role},
    db::Db,
};

pub async fn create(db: &Db, actor: &Actor, name: &str, roles: &[Role], sources: &[String]) -> Result<Secret> {
    actor.require(Permission::Administer)?;
    if !sources.is_empty() && roles.iter().any(|role| *role != Role::Producer) {
        return Err(Error::Invalid("only a token whose one role is `producer` can be limited to sources".into()));
    }
    let token = Secret::random("rst_");
    let tx = db.begin().await?;
    super::insert(&tx, actor, NewAccount { kind: Token, name, roles, sources, secret_hash: token.hash() }).await?;
    tx.commit().await?;
    Ok(token)
}

pub async fn authenticate(db: &Db, token: &Secret, address: Option<IpAddr>) -> Result<Actor> {
    let account = row::active(Token).filter(row::Column::SecretHash.eq(token.hash())).one(db.orm()).await?;
    let account = account.ok_or(Error::Unauthenticated("the token is unknown or revoked"))?;
    super::touch(db, &account).await?;
    Ok(account.actor(address))
}
