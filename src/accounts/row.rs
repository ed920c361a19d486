//! The `account` table.

use std::net::IpAddr;

use sea_orm::entity::prelude::*;

use super::AccountKind;
use crate::actor::{AccountId, Actor, Role};

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(schema_name = "restante", table_name = "account")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub kind: String,
    pub name: String,
    pub folded_name: String,
    pub roles: Vec<String>,
    pub sources: Vec<String>,
    pub secret_hash: Option<String>,
    pub created_at: DateTimeUtc,
    pub last_used_at: Option<DateTimeUtc>,
    pub expires_at: Option<DateTimeUtc>,
    pub demoted_at: Option<DateTimeUtc>,
    pub disabled_at: Option<DateTimeUtc>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

pub fn active(kind: AccountKind) -> Select<Entity> {
    Entity::find().filter(Column::Kind.eq(kind.as_str())).filter(Column::DisabledAt.is_null())
}

impl Model {
    pub fn roles(&self) -> Vec<Role> {
        self.roles.iter().filter_map(|role| role.parse().ok()).collect()
    }

    pub fn actor(&self, address: Option<IpAddr>) -> Actor {
        let is_token = self.kind == AccountKind::Token.as_str();
        let name = if is_token { format!("token:{}", self.name) } else { self.name.clone() };
        Actor { account: Some(AccountId(self.id)), name, roles: self.roles(), sources: self.sources.clone(), address }
    }
}
