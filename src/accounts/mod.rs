//! Users and API tokens, and how each proves who it is.

pub mod links;
pub mod logins;
mod password;
mod row;
mod throttle;
pub mod tokens;
pub mod users;

use sea_orm::{ActiveValue::Set, QueryOrder, SqlErr, entity::prelude::*};
use serde::Serialize;

use crate::{
    Error, Result, Time,
    actor::{AccountId, Actor, Permission, Role},
    audit::Event,
    db::{Db, Lock, Tx},
    text,
};

word_enum!(AccountKind { User = "user", Token = "token" });

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Account {
    pub id: AccountId,
    pub name: String,
    pub roles: Vec<Role>,
    /// The only sources that a producer may use; all of them if empty.
    pub sources: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_used_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Time>,
    /// Whether it is a user who has been invited or reset, and has yet to choose a password.
    pub awaits_password: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub disabled_at: Option<Time>,
}

impl From<row::Model> for Account {
    fn from(row: row::Model) -> Self {
        let row::Model { created_at, last_used_at, expires_at, disabled_at, .. } = row;
        Self {
            id: AccountId(row.id),
            roles: row.roles(),
            awaits_password: row.secret_hash.is_none(),
            expires_at,
            name: row.name,
            sources: row.sources,
            created_at,
            last_used_at,
            disabled_at,
        }
    }
}

pub async fn list(db: &Db, actor: &Actor, kind: AccountKind) -> Result<Vec<Account>> {
    actor.require(Permission::Administer)?;
    let rows = row::Entity::find().filter(row::Column::Kind.eq(kind.as_str())).order_by_asc(row::Column::FoldedName);
    Ok(rows.all(db.orm()).await?.into_iter().map(Account::from).collect())
}

/// Disables a user or revokes a token. Its sessions and download links stop working at once.
pub async fn disable(db: &Db, actor: &Actor, kind: AccountKind, name: &str) -> Result<()> {
    actor.require(Permission::Administer)?;
    let (mut tx, account) = lock(db, kind, name).await?;
    keep_an_admin(&tx, &account).await?;
    let now = tx.now().await?;
    row::ActiveModel { id: Set(account.id), disabled_at: Set(Some(now)), ..Default::default() }.update(&tx).await?;
    Event::new(actor, &format!("{kind}.disable"), format!("{kind} {}", account.name)).record(&tx).await?;
    tx.commit().await
}

/// Begins a change to an account. Such changes take turns, so that two cannot each remove the last admin but one.
async fn lock(db: &Db, kind: AccountKind, name: &str) -> Result<(Tx, row::Model)> {
    let mut tx = db.begin().await?;
    tx.lock(Lock::Accounts).await?;
    let account = named(&tx, kind, name).await?;
    Ok((tx, account))
}

/// Fails if no admin could log in without `leaving`.
async fn keep_an_admin(tx: &Tx, leaving: &row::Model) -> Result<()> {
    let users = row::active(AccountKind::User).filter(row::Column::SecretHash.is_not_null()).all(tx).await?;
    let mut admins = users.iter().filter(|user| user.roles().contains(&Role::Admin)).map(|user| user.id);
    if admins.next() == Some(leaving.id) && admins.next().is_none() {
        return Err(Error::Conflict(format!("`{}` is the last admin who can log in; add another first", leaving.name)));
    }
    Ok(())
}

/// The roles as they are stored, if an account of this kind can have them.
fn role_names(kind: AccountKind, roles: &[Role]) -> Result<Vec<String>> {
    if roles.is_empty() {
        return Err(Error::Invalid("give at least one role".into()));
    }
    if let Some(role) = roles.iter().find(|role| kind == AccountKind::User && !role.is_for_people()) {
        return Err(Error::Invalid(format!("`{role}` is a role for tokens, not for users")));
    }
    Ok(Role::ALL.iter().filter(|role| roles.contains(role)).map(Role::to_string).collect())
}

async fn named(db: &impl ConnectionTrait, kind: AccountKind, name: &str) -> Result<row::Model> {
    let found = row::active(kind).filter(row::Column::FoldedName.eq(text::fold(name))).one(db).await?;
    found.ok_or_else(|| Error::NotFound(format!("the {kind} `{}`", name.trim())))
}

struct NewAccount<'a> {
    kind: AccountKind,
    name: &'a str,
    roles: &'a [Role],
    sources: &'a [String],
    secret_hash: Option<String>,
    expires_at: Option<Time>,
}

impl<'a> NewAccount<'a> {
    fn user(name: &'a str, roles: &'a [Role], secret_hash: Option<String>) -> Self {
        Self { kind: AccountKind::User, name, roles, sources: &[], secret_hash, expires_at: None }
    }
}

async fn insert(tx: &Tx, actor: &Actor, new: NewAccount<'_>) -> Result<row::Model> {
    let NewAccount { kind, roles, .. } = new;
    let name = text::name("the name", new.name)?;
    // The audit log writes `token:NAME` and `(scheduler)` for actors that are not people.
    if name.contains(char::is_control) || name.contains(':') || name.starts_with('(') {
        return Err(Error::Invalid(
            "a name cannot hold a colon or a control character, or begin with a bracket".into(),
        ));
    }
    let row = row::ActiveModel {
        kind: Set(kind.to_string()),
        folded_name: Set(text::fold(&name)),
        name: Set(name.clone()),
        roles: Set(role_names(kind, roles)?),
        expires_at: Set(new.expires_at),
        sources: Set(new.sources.iter().map(|source| text::fold(source)).collect()),
        secret_hash: Set(new.secret_hash),
        ..Default::default()
    };
    let row = row.insert(tx).await.map_err(|error| match error.sql_err() {
        Some(SqlErr::UniqueConstraintViolation(_)) => {
            let advice = if kind == AccountKind::User { "; for a new link, reset their password" } else { "" };
            Error::Conflict(format!("there is already a {kind} named `{name}`{advice}"))
        }
        _ => error.into(),
    })?;
    let detail = serde_json::json!({ "roles": row.roles, "sources": row.sources, "expires_at": row.expires_at });
    Event::new(actor, &format!("{kind}.add"), format!("{kind} {name}")).detail(detail).record(tx).await?;
    Ok(row)
}

/// Notes that the account was used, at most once a minute.
async fn touch(db: &Db, account: &row::Model) -> Result<()> {
    let now = chrono::Utc::now();
    if account.last_used_at.is_none_or(|last| (now - last).num_seconds() > 60) {
        row::ActiveModel { id: Set(account.id), last_used_at: Set(Some(now)), ..Default::default() }
            .update(db.orm())
            .await?;
    }
    Ok(())
}
