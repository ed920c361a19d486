//! The audit log: who did what, when, to what, and why. It holds no payload and no secret.

use sea_orm::{
    ActiveValue::Set,
    Condition, QueryOrder, QuerySelect,
    entity::prelude::*,
    sea_query::{ExprTrait, Func, extension::postgres::PgExpr},
};
use serde::{Deserialize, Serialize};

use crate::{
    Listing, Paging, Result, Time,
    actor::{Actor, Permission},
    db::Db,
    text,
};

mod row {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(schema_name = "restante", table_name = "audit")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i64,
        pub at: DateTimeUtc,
        pub actor: String,
        pub address: Option<String>,
        pub action: String,
        pub target: String,
        pub reason: Option<String>,
        pub detail: Json,
    }

    #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

id_type!(AuditId);

/// Something that was done, about to be written to the log.
pub(crate) struct Event(row::ActiveModel);

impl Event {
    pub fn new(actor: &Actor, action: &str, target: String) -> Self {
        Self(row::ActiveModel {
            actor: Set(actor.name.clone()),
            address: Set(actor.address.map(|address| address.to_string())),
            action: Set(action.into()),
            target: Set(target),
            detail: Set(serde_json::json!({})),
            ..Default::default()
        })
    }

    pub fn reason(mut self, reason: Option<String>) -> Self {
        self.0.reason = Set(reason);
        self
    }

    pub fn detail(mut self, detail: Json) -> Self {
        self.0.detail = Set(detail);
        self
    }

    /// Writes the event. For a change, `db` is the transaction that makes it.
    pub async fn record(self, db: &impl ConnectionTrait) -> Result<()> {
        row::Entity::insert(self.0).exec_without_returning(db).await?;
        Ok(())
    }

    /// Writes the event unless it is among the target's latest few, from the last ten minutes, as when a page reloads.
    pub async fn record_once(self, db: &impl ConnectionTrait) -> Result<()> {
        let row::ActiveModel { actor, address, action, target, .. } = &self.0;
        let latest = row::Entity::find().filter(target_is(target.as_ref())).order_by_desc(row::Column::Id).limit(20);
        let is_repeat = latest.all(db).await?.iter().any(|earlier| {
            (&earlier.actor, &earlier.address, &earlier.action) == (actor.as_ref(), address.as_ref(), action.as_ref())
                && (chrono::Utc::now() - earlier.at).num_minutes() < 10
        });
        if is_repeat { Ok(()) } else { self.record(db).await }
    }
}

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct AuditRecord {
    pub id: AuditId,
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
    pub actor: String,
    pub address: Option<String>,
    pub action: String,
    pub target: String,
    pub reason: Option<String>,
    #[schema(value_type = Object)]
    pub detail: Json,
}

/// Which records to list. A blank value is no condition.
#[derive(Clone, Debug, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct AuditQuery {
    /// Part of the actor's name.
    pub actor: String,
    /// The start of the action, such as `export`.
    pub action: String,
    /// The target, such as `export 7`, or its name or id alone.
    pub target: String,
    pub from: String,
    pub to: String,
}

pub async fn list(db: &Db, actor: &Actor, query: &AuditQuery, paging: Paging) -> Result<Listing<AuditRecord>> {
    actor.require(Permission::Audit)?;
    let limit = paging.limit()?;
    let like = |column: row::Column, before: &str, value: &str, after: &str| {
        let pattern = format!("{before}{}{after}", text::like_literal(value.trim()));
        (!value.trim().is_empty()).then(|| Expr::col(column).ilike(pattern))
    };
    let rows = row::Entity::find()
        .filter(row::Column::Id.lt(paging.before()))
        .filter(period(row::Column::At, &query.from, &query.to)?)
        .filter(
            Condition::all()
                .add_option(like(row::Column::Actor, "%", &query.actor, "%"))
                .add_option(like(row::Column::Action, "", &query.action, "%"))
                .add_option(Some(query.target.trim()).filter(|target| !target.is_empty()).map(names_target)),
        )
        .order_by_desc(row::Column::Id)
        .limit(limit + 1)
        .all(db.orm())
        .await?;
    let records = rows.into_iter().map(|row::Model { id, at, actor, address, action, target, reason, detail }| {
        AuditRecord { id: AuditId(id), at, actor, address, action, target, reason, detail }
    });
    Ok(Listing::cut(records.collect(), limit, |record| record.id.0))
}

/// A name or an id alone finds it among every kind of target.
fn names_target(typed: &str) -> Condition {
    let kinds = ["", "user ", "token ", "source ", "notifier ", "entry ", "cause ", "operation ", "export "];
    kinds.into_iter().fold(Condition::any(), |any, kind| any.add(target_is(&format!("{kind}{typed}"))))
}

fn target_is(target: &str) -> Expr {
    Expr::from(Func::lower(Expr::col(row::Column::Target))).eq(Func::lower(Expr::val(text::storable(target.into()))))
}

/// `column` is between two dates or times, either of which may be blank. A bare date includes its whole day.
pub(crate) fn period(column: impl ColumnTrait, from: &str, to: &str) -> Result<Condition> {
    let read = |name: &str, value: &str| {
        let invalid = || crate::Error::Invalid(format!("`{name}` is `{value}`, not a date such as 2027-01-31"));
        (!value.trim().is_empty()).then(|| text::time(value).ok_or_else(invalid)).transpose()
    };
    let rest_of_day = chrono::Days::new((!to.contains(':')).into());
    Ok(Condition::all()
        .add_option(read("from", from)?.map(|from| column.gte(from)))
        .add_option(read("to", to)?.map(|to| column.lt(to + rest_of_day))))
}
