//! People: adding and inviting them, and changing their roles and passwords.

use sea_orm::{ActiveValue::Set, entity::prelude::*};

use super::{
    Account,
    AccountKind::User,
    NewAccount,
    links::{self, Link},
    logins::{self, Login, Origin},
    password, row,
};
use crate::{
    Error, Result, Secret, Span,
    actor::{Actor, Permission, Role},
    audit::Event,
    db::{Db, Tx},
};

pub async fn add(db: &Db, actor: &Actor, name: &str, roles: &[Role], password: &Secret) -> Result<Account> {
    actor.require(Permission::Administer)?;
    let hash = password::hash(password).await?;
    let tx = db.begin().await?;
    let user = super::insert(&tx, actor, NewAccount::user(name, roles, Some(hash))).await?;
    tx.commit().await?;
    Ok(user.into())
}

/// Adds a user who chooses their own password, by a link that is good for a week.
pub async fn invite(db: &Db, actor: &Actor, name: &str, roles: &[Role]) -> Result<Link> {
    actor.require(Permission::Administer)?;
    let mut tx = db.begin().await?;
    let user = super::insert(&tx, actor, NewAccount::user(name, roles, None)).await?;
    let link = links::make(&mut tx, actor.account, Some(user.id), Span::days(7)).await?;
    tx.commit().await?;
    Ok(link)
}

/// Ends a user's password and sessions now, and gives a link, good for a day, by which they choose another.
pub async fn reset_password(db: &Db, actor: &Actor, name: &str) -> Result<Link> {
    actor.require(Permission::Administer)?;
    let (mut tx, user) = super::lock(db, User, name).await?;
    // The command line can always make another link.
    if actor.account.is_some() {
        super::keep_an_admin(&tx, &user).await?;
    }
    replace_password(&mut tx, actor, &user, None).await?;
    let link = links::make(&mut tx, actor.account, Some(user.id), Span::days(1)).await?;
    tx.commit().await?;
    Ok(link)
}

pub async fn set_roles(db: &Db, actor: &Actor, name: &str, roles: &[Role]) -> Result<Account> {
    actor.require(Permission::Administer)?;
    let (mut tx, user) = super::lock(db, User, name).await?;
    let mut change =
        row::ActiveModel { id: Set(user.id), roles: Set(super::role_names(User, roles)?), ..Default::default() };
    if !roles.contains(&Role::Admin) {
        super::keep_an_admin(&tx, &user).await?;
        if user.roles().iter().any(|role| Permission::UseExports.is_held_by(*role) && !roles.contains(role)) {
            change.demoted_at = Set(Some(tx.now().await?));
        }
    }
    let changed = change.update(&tx).await?;
    let detail = serde_json::json!({ "from": user.roles, "to": changed.roles });
    Event::new(actor, "user.roles", format!("user {}", user.name)).detail(detail).record(&tx).await?;
    tx.commit().await?;
    Ok(changed.into())
}

/// Sets anyone's password, which ends their sessions.
pub async fn set_password(db: &Db, actor: &Actor, name: &str, password: &Secret) -> Result<()> {
    actor.require(Permission::Administer)?;
    let hash = password::hash(password).await?;
    let (mut tx, user) = super::lock(db, User, name).await?;
    replace_password(&mut tx, actor, &user, Some(hash)).await?;
    tx.commit().await
}

/// Changes the actor's own password, and returns the login that replaces all of theirs.
pub async fn change_password(db: &Db, actor: &Actor, current: &Secret, new: &Secret, origin: &Origin) -> Result<Login> {
    let wrong = || Error::Invalid("the current password is wrong".into());
    let checked = logins::check_password(db, &actor.name, current, origin).await?.ok_or_else(wrong)?;
    let hash = password::hash(new).await?;
    let (mut tx, user) = super::lock(db, User, &actor.name).await?;
    if user.secret_hash != checked.secret_hash {
        return Err(wrong());
    }
    replace_password(&mut tx, actor, &user, Some(hash)).await?;
    logins::begin(tx, &user, origin).await
}

/// Whatever the old password or an earlier link gave ends with it.
pub(super) async fn replace_password(
    tx: &mut Tx,
    actor: &Actor,
    user: &row::Model,
    hash: Option<String>,
) -> Result<()> {
    let action = if hash.is_some() { "user.password" } else { "user.reset" };
    row::ActiveModel { id: Set(user.id), secret_hash: Set(hash), ..Default::default() }.update(tx).await?;
    let end = sqlx::query(
        "with logins as (delete from restante.login where account_id = $1),
         browsers as (delete from restante.known_browser where account_id = $1)
         delete from restante.account_link where account_id = $1",
    );
    end.bind(user.id).execute(tx.sql()).await?;
    Event::new(actor, action, format!("user {}", user.name)).record(tx).await
}
