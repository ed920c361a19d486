//! People, who log in with a name and a password.

use std::net::IpAddr;

use sea_orm::{ActiveValue::Set, entity::prelude::*};
use serde::{Deserialize, Serialize};

use super::{Account, AccountKind::User, NewAccount, password, row};
use crate::{
    Error, Result, Secret,
    actor::{AccountId, Actor, Permission, Role},
    audit::Event,
    db::Db,
    text,
};

/// What a session remembers. It stops being accepted when the password changes or the user is disabled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Login {
    account: AccountId,
    stamp: String,
}

impl From<&row::Model> for Login {
    fn from(user: &row::Model) -> Self {
        Self { account: AccountId(user.id), stamp: Secret::from(&user.secret_hash).hash() }
    }
}

pub async fn add(db: &Db, actor: &Actor, name: &str, roles: &[Role], password: &Secret) -> Result<Account> {
    actor.require(Permission::Administer)?;
    if roles.contains(&Role::Producer) {
        return Err(Error::Invalid("`producer` is a role for tokens, not for users".into()));
    }
    let secret_hash = password::hash(password).await?;
    let tx = db.begin().await?;
    let user = super::insert(&tx, actor, NewAccount { kind: User, name, roles, sources: &[], secret_hash }).await?;
    tx.commit().await?;
    Ok(user.into())
}

pub async fn log_in(db: &Db, name: &str, password: &Secret, address: Option<IpAddr>) -> Result<Login> {
    let user = row::active(User).filter(row::Column::FoldedName.eq(text::fold(name))).one(db.orm()).await?;
    let is_right = password::verify(password, user.as_ref().map(|user| user.secret_hash.clone())).await?;
    // An unknown name may be a password typed in the wrong box, so it is not logged.
    let actor =
        user.as_ref().map_or_else(|| Actor { address, ..Actor::system("(unknown)") }, |user| user.actor(address));
    let action = if is_right { "login" } else { "login.fail" };
    Event::new(&actor, action, format!("user {}", actor.name)).record(db.orm()).await?;
    user.filter(|_| is_right)
        .as_ref()
        .map(Login::from)
        .ok_or(Error::Unauthenticated("The name or the password is wrong."))
}

/// The user behind a session, with the roles that they have now.
pub async fn resume(db: &Db, login: &Login, address: Option<IpAddr>) -> Result<Option<Actor>> {
    let user = row::active(User).filter(row::Column::Id.eq(login.account.0)).one(db.orm()).await?;
    let Some(user) = user.filter(|user| Login::from(user).stamp == login.stamp) else { return Ok(None) };
    super::touch(db, &user).await?;
    Ok(Some(user.actor(address)))
}

/// Sets anyone's password, which ends their sessions.
pub async fn set_password(db: &Db, actor: &Actor, name: &str, password: &Secret) -> Result<()> {
    actor.require(Permission::Administer)?;
    store_password(db, actor, super::named(db.orm(), User, name).await?, password).await.map(drop)
}

/// Changes the actor's own password, and returns the login that replaces their session's.
pub async fn change_password(db: &Db, actor: &Actor, current: &Secret, new: &Secret) -> Result<Login> {
    let user = super::named(db.orm(), User, &actor.name).await?;
    if !password::verify(current, Some(user.secret_hash.clone())).await? {
        return Err(Error::Invalid("the current password is wrong".into()));
    }
    store_password(db, actor, user, new).await
}

async fn store_password(db: &Db, actor: &Actor, user: row::Model, password: &Secret) -> Result<Login> {
    let change =
        row::ActiveModel { id: Set(user.id), secret_hash: Set(password::hash(password).await?), ..Default::default() };
    let tx = db.begin().await?;
    let user = change.update(&tx).await?;
    Event::new(actor, "user.password", format!("user {}", user.name)).record(&tx).await?;
    tx.commit().await?;
    Ok(Login::from(&user))
}

/// The duty that removes sessions past their time. Returns how many.
pub async fn forget_sessions(db: &Db) -> Result<u64> {
    Ok(sqlx::query("delete from restante.session where expiry_date < now()").execute(db.pool()).await?.rows_affected())
}
