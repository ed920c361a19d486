//! The `source` table.

use std::time::Duration;

use sea_orm::{FromJsonQueryResult, entity::prelude::*};
use serde::{Deserialize, Serialize};

use super::Policy;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Published(pub Policy);

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(schema_name = "restante", table_name = "source")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub name: String,
    pub folded_name: String,
    pub destination: Option<String>,
    pub target: Option<String>,
    #[sea_orm(column_type = "JsonBinary")]
    pub policy: Option<Published>,
    pub paused: bool,
    pub answered_at: Option<DateTimeUtc>,
    pub unanswered: i32,
    pub down_since: Option<DateTimeUtc>,
    pub probe_at: Option<DateTimeUtc>,
    pub trouble: Option<String>,
    pub tokens: f64,
    pub tokens_at: DateTimeUtc,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

impl Model {
    pub fn policy(&self) -> Option<&Policy> {
        self.policy.as_ref().map(|published| &published.0)
    }

    /// The wait before the next automatic attempt, if an entry that has had `attempts` gets one.
    pub fn next_delay(&self, attempts: i32) -> Option<Duration> {
        let retry = self.policy()?.retry;
        (attempts.unsigned_abs() < retry.max_attempts && attempts < i32::MAX).then(|| retry.delay(attempts))
    }
}
