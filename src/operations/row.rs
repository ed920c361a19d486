//! The `operation` table.

use sea_orm::entity::prelude::*;

use super::{Action, Preview, State};
use crate::entries::Status;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(schema_name = "restante", table_name = "operation")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub action: Action,
    pub state: State,
    pub filter: String,
    pub statuses: Vec<String>,
    pub count: i64,
    #[sea_orm(column_type = "JsonBinary")]
    pub preview: Preview,
    pub taken: i64,
    pub acted: i64,
    pub trial: i64,
    pub trial_lead: i64,
    pub rate: Option<i32>,
    pub paced_until: Option<DateTimeUtc>,
    pub reason: Option<String>,
    pub actor: String,
    pub created_at: DateTimeUtc,
    pub started_at: Option<DateTimeUtc>,
    pub ended_at: Option<DateTimeUtc>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

impl Model {
    pub fn allows(&self, status: Status) -> bool {
        self.statuses.iter().any(|allowed| allowed == status.as_str())
    }
}
