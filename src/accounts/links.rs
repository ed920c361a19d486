//! One-time links: the one that creates the first admin, and those by which a user chooses a password.

use sqlx::PgExecutor;

use super::{
    AccountKind::User,
    NewAccount,
    logins::{self, Login, Origin},
    password, row, users,
};
use crate::{
    Error, Result, Secret, Span, Time,
    actor::{AccountId, Actor, Role},
    db::{Db, Lock, Tx},
};

pub struct Link {
    pub secret: Secret,
    pub expires_at: Time,
}

pub(super) async fn make(tx: &mut Tx, maker: Option<AccountId>, account: Option<i64>, lifetime: Span) -> Result<Link> {
    let secret = Secret::random("");
    let insert =
        sqlx::query_scalar("insert into restante.account_link values ($1, $2, now() + $3, $4) returning expires_at");
    let expires_at = insert.bind(secret.hash()).bind(account).bind(lifetime.0).bind(maker).fetch_one(tx.sql()).await?;
    Ok(Link { secret, expires_at })
}

/// A link that creates the first admin, if there is no user yet.
pub async fn offer_setup(db: &Db) -> Result<Option<Link>> {
    let mut tx = db.begin().await?;
    if row::active(User).one(&tx).await?.is_some() {
        return Ok(None);
    }
    let link = make(&mut tx, None, None, Span::days(1)).await?;
    tx.commit().await?;
    Ok(Some(link))
}

/// The user whose password the link sets, or nobody if it creates the first admin. Fails if it cannot be used.
pub async fn holder(db: &Db, secret: &Secret) -> Result<Option<String>> {
    holder_in(db.pool(), secret).await
}

async fn holder_in(db: impl PgExecutor<'_>, secret: &Secret) -> Result<Option<String>> {
    let found = sqlx::query_scalar(
        "with users as (select * from restante.account where kind = 'user' and disabled_at is null)
         select u.name from restante.account_link l left join users u on u.id = l.account_id
         where l.secret_hash = $1 and l.expires_at > now()
           and (u.id is not null or l.account_id is null and not exists (select from users))
           and (l.maker_id is null or exists (
               select from restante.account where id = l.maker_id and 'admin' = any(roles) and disabled_at is null))",
    );
    found.bind(secret.hash()).fetch_optional(db).await?.ok_or_else(|| {
        Error::Gone(
            "This link has been used or has expired. Ask an admin for a new one. While there is no user, the server \
             prints one at each start."
                .into(),
        )
    })
}

/// Uses the link up, and logs its holder in. `name` is that of the first admin, and is otherwise not read.
pub async fn accept(db: &Db, secret: &Secret, name: &str, password: &Secret, origin: &Origin) -> Result<Login> {
    holder(db, secret).await?;
    let hash = password::hash(password).await?;
    let mut tx = db.begin().await?;
    tx.lock(Lock::Accounts).await?;
    let user = match holder_in(tx.sql(), secret).await? {
        Some(holder) => {
            let user = super::named(&tx, User, &holder).await?;
            users::replace_password(&mut tx, &user.actor(origin.address), &user, Some(hash)).await?;
            user
        }
        None => {
            sqlx::query("delete from restante.account_link").execute(tx.sql()).await?;
            let actor = Actor { address: origin.address, ..Actor::system("(setup link)") };
            super::insert(&tx, &actor, NewAccount::user(name, &[Role::Admin], Some(hash))).await?
        }
    };
    logins::begin(tx, &user, origin).await
}
