use restante_engine::{
    Error, Paging,
    accounts::{self, AccountKind, setup, tokens, users},
    actor::Role,
    audit::{self, AuditQuery},
};

use crate::world::{World, admin};

#[tokio::test]
async fn a_login_ignores_case_and_ends_with_the_password_or_the_account() {
    let World { db, .. } = &World::new("").await;
    users::add(db, &admin(), "Ops", &[Role::Operator], &"first password".into()).await.unwrap();
    assert!(matches!(
        users::add(db, &admin(), " OPS ", &[Role::Viewer], &"first password".into()).await,
        Err(Error::Conflict(_))
    ));
    let wrong = users::log_in(db, "ops", &"wrong".into(), None).await.unwrap_err().to_string();
    assert_eq!(users::log_in(db, "nobody", &"wrong".into(), None).await.unwrap_err().to_string(), wrong);

    let login = users::log_in(db, " ops ", &"first password".into(), None).await.unwrap();
    let actor = users::resume(db, &login, None).await.unwrap().unwrap();
    let renewed =
        users::change_password(db, &actor, &"first password".into(), &"second password".into()).await.unwrap();
    assert!(
        users::resume(db, &login, None).await.unwrap().is_none()
            && users::resume(db, &renewed, None).await.unwrap().is_some()
    );
    accounts::disable(db, &admin(), AccountKind::User, "ops").await.unwrap();
    assert!(users::resume(db, &renewed, None).await.unwrap().is_none());
}

#[tokio::test]
async fn the_setup_link_makes_one_admin_who_cannot_be_removed() {
    let World { db, .. } = &World::new("").await;
    let link = setup::offer(db).await.unwrap().unwrap();
    assert!(setup::create_admin(db, &"guess".into(), "root", &"long enough".into(), None).await.is_err());
    setup::create_admin(db, &link, "root", &"long enough".into(), None).await.unwrap();
    assert!(matches!(setup::create_admin(db, &link, "again", &"long enough".into(), None).await, Err(Error::Gone(_))));
    assert!(setup::offer(db).await.unwrap().is_none());
    assert!(matches!(accounts::disable(db, &admin(), AccountKind::User, "root").await, Err(Error::Conflict(_))));
}

#[tokio::test]
async fn secrets_are_stored_hashed_and_the_log_of_them_cannot_be_altered() {
    let world = World::new("").await;
    let token = tokens::create(&world.db, &admin(), "ci", &[Role::Producer], &["Orders".into()]).await.unwrap();
    users::add(&world.db, &admin(), "ops", &[Role::Operator], &"a password".into()).await.unwrap();
    assert_eq!(tokens::authenticate(&world.db, &token, None).await.unwrap().sources, ["orders"]);
    assert_eq!(world.number("select count(*) from restante.account where secret_hash ~ '^([0-9a-f]{64}|\\$argon2id\\$v=19\\$m=19456,t=2,p=1\\$.*)$'").await, 2);
    accounts::disable(&world.db, &admin(), AccountKind::Token, "CI").await.unwrap();
    assert!(tokens::authenticate(&world.db, &token, None).await.is_err());

    let log = audit::list(
        &world.db,
        &admin(),
        &AuditQuery { action: "token".into(), ..Default::default() },
        Paging::default(),
    )
    .await
    .unwrap();
    assert_eq!(
        log.items.iter().map(|record| record.action.as_str()).collect::<Vec<_>>(),
        ["token.disable", "token.add"]
    );
    for tampering in ["update restante.audit set actor = 'x'", "delete from restante.audit", "truncate restante.audit"]
    {
        assert!(sqlx::query(tampering).execute(world.db.pool()).await.is_err());
    }
}

#[tokio::test]
async fn several_processes_can_migrate_at_once_as_an_ordinary_role() {
    let (world, role) = (World::new("").await, format!("owner_{}", rand::random::<u32>()));
    let mut url = url::Url::parse(&crate::world::new_database().await).unwrap();
    world
        .sql(&format!("create role {role} login password 'p'; grant create on database {} to {role}", &url.path()[1..]))
        .await;
    url.set_username(&role).and(url.set_password(Some("p"))).unwrap();
    let db = restante_engine::db::Db::connect(&url.as_str().into()).await.unwrap();
    tokio::try_join!(db.migrate(), db.migrate(), db.migrate()).unwrap();
    let outside = "select count(*) from pg_class where relowner = current_user::regrole and relnamespace::regnamespace::text not in ('restante', 'pg_toast')";
    assert_eq!(sqlx::query_scalar::<_, i64>(outside).fetch_one(db.pool()).await.unwrap(), 0);
}
