//! The export tables.

macro_rules! entity {
    ($module:ident, $table:literal, { $($fields:tt)* }) => {
        pub mod $module {
            use sea_orm::entity::prelude::*;

            #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
            #[sea_orm(schema_name = "restante", table_name = $table)]
            pub struct Model {
                #[sea_orm(primary_key)]
                pub id: i64,
                $($fields)*
            }

            #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
            pub enum Relation {}

            impl ActiveModelBehavior for ActiveModel {}
        }
    };
}

entity!(export, "export", {
    pub state: crate::exports::State,
    pub recipe: String,
    pub title: String,
    #[sea_orm(column_type = "JsonBinary")]
    pub params: crate::exports::Params,
    pub formats: Vec<String>,
    pub subject: String,
    pub request_hash: String,
    pub schedule: Option<String>,
    pub store: Option<String>,
    pub ttl_ms: Option<i64>,
    pub requested_at: DateTimeUtc,
    pub tries: i32,
    pub lease: Option<i64>,
    pub started_at: Option<DateTimeUtc>,
    pub phase: Option<String>,
    pub rows: i64,
    pub files: i64,
    pub bytes: i64,
    pub recipe_hash: Option<String>,
    pub snapshot_at: Option<DateTimeUtc>,
    pub snapshot_ms: Option<i64>,
    #[sea_orm(column_type = "JsonBinary")]
    pub contents: Option<crate::exports::Contents>,
    pub size: Option<i64>,
    pub sha256: Option<String>,
    pub object_key: Option<String>,
    pub location: Option<String>,
    pub ready_at: Option<DateTimeUtc>,
    pub expires_at: Option<DateTimeUtc>,
    pub error: Option<String>,
    pub end_reason: Option<String>,
    pub ended_at: Option<DateTimeUtc>,
});

entity!(request, "export_request", {
    pub export_id: i64,
    pub account_id: Option<i64>,
    pub requester: String,
    pub reason: String,
    pub at: DateTimeUtc,
});

entity!(link, "export_link", {
    pub export_id: i64,
    pub secret_hash: String,
    pub account_id: Option<i64>,
    pub maker: String,
    pub created_at: DateTimeUtc,
    pub expires_at: DateTimeUtc,
    pub revoked_at: Option<DateTimeUtc>,
});

entity!(download, "export_download", {
    pub export_id: i64,
    pub link_id: Option<i64>,
    pub actor: String,
    pub address: Option<String>,
    pub started_at: DateTimeUtc,
    pub first_byte: i64,
    pub asked: i64,
    pub sent: i64,
});
