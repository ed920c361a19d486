//! The schema, as SeaORM migrations whose steps are plain SQL files.

use sea_orm_migration::prelude::*;

/// Applies the migrations. The caller provides the transaction, the lock and the schema.
pub struct Migrator;

pub use sea_orm_migration::MigratorTrait;

/// The function `restante.dead_letter` and its table, which can also be installed alone.
pub const INBOX: &str = include_str!("../sql/0005_inbox.sql");

macro_rules! scripts {
    ($($name:literal),* $(,)?) => {
        vec![$(Box::new(Script { name: $name, sql: include_str!(concat!("../sql/", $name, ".sql")) })),*]
    };
}

impl MigratorTrait for Migrator {
    fn migrations() -> Vec<Box<dyn MigrationTrait>> {
        scripts![
            "0001_accounts",
            "0002_entries",
            "0003_rollups",
            "0004_partitions",
            "0005_inbox",
            "0006_operations",
            "0007_exports",
            "0008_alerts",
            "0009_reports",
            "0010_bridges",
        ]
    }

    fn migration_table_name() -> DynIden {
        "migration".into_iden()
    }
}

struct Script {
    name: &'static str,
    sql: &'static str,
}

impl MigrationName for Script {
    fn name(&self) -> &str {
        self.name
    }
}

#[async_trait::async_trait]
impl MigrationTrait for Script {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        manager.get_connection().execute_unprepared(self.sql).await.map(drop)
    }
}
