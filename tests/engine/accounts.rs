use restante_engine::{
    Error, Paging, Result, Secret, Span,
    accounts::{
        self, AccountKind, links,
        logins::{self, Login, Origin},
        tokens::{self, NewToken},
        users,
    },
    actor::{Actor, Role},
    audit::{self, AuditQuery},
    entries::{self, detail},
};
use serde_json::json;

use crate::world::{World, admin};

const RIGHT: &str = "a long password";

fn from(address: &str) -> Origin {
    Origin { address: address.parse().ok(), browser: None }
}

fn producer(name: &str) -> NewToken {
    NewToken { name: name.into(), roles: vec![Role::Producer], ..Default::default() }
}

impl World {
    async fn with_ops() -> Self {
        let world = World::new("").await;
        users::add(&world.db, &admin(), "Ops", &[Role::Operator], &RIGHT.into()).await.unwrap();
        world
    }

    async fn log_in(&self, name: &str, password: &str, origin: &Origin) -> Result<Login> {
        logins::log_in(&self.db, name, &password.into(), origin).await
    }

    async fn behind(&self, login: &Login, is_active: bool) -> Option<Actor> {
        logins::resume(&self.db, &Default::default(), &login.secret, None, is_active).await.unwrap()
    }
}

#[tokio::test]
async fn a_login_ignores_case_and_follows_the_roles_the_password_and_the_account() {
    let (world, here) = (World::with_ops().await, Origin::default());
    let db = &world.db;
    assert!(matches!(users::invite(db, &admin(), " OPS ", &[Role::Viewer]).await, Err(Error::Conflict(_))));
    let wrong = world.log_in("ops", "wrong", &here).await.unwrap_err().to_string();
    assert_eq!(world.log_in("nobody", "wrong", &here).await.unwrap_err().to_string(), wrong);

    let login = world.log_in(" ops ", RIGHT, &here).await.unwrap();
    users::set_roles(db, &admin(), "ops", &[Role::Staff, Role::Viewer]).await.unwrap();
    let actor = world.behind(&login, true).await.unwrap();
    assert_eq!(actor.roles, [Role::Viewer, Role::Staff]);
    let renewed = users::change_password(db, &actor, &RIGHT.into(), &"second password".into(), &here).await.unwrap();
    assert!(world.behind(&login, true).await.is_none() && world.behind(&renewed, true).await.is_some());
    accounts::disable(db, &admin(), AccountKind::User, "ops").await.unwrap();
    assert!(world.behind(&renewed, true).await.is_none());
}

#[tokio::test]
async fn a_login_ends_when_idle_or_old_and_a_page_that_refreshes_itself_does_not_keep_it() {
    let world = World::with_ops().await;
    let pass = async |minutes: u32| {
        let ago = format!("- interval '{minutes} minutes'");
        world.sql(&format!("update restante.login set seen_at = seen_at {ago}, started_at = started_at {ago}")).await;
    };
    for (is_active, visits) in [(false, 1), (true, 7)] {
        let login = world.log_in("ops", RIGHT, &Origin::default()).await.unwrap();
        for visit in 1..=8 {
            pass(100).await;
            assert_eq!(world.behind(&login, is_active).await.is_some(), visit <= visits);
        }
    }
}

#[tokio::test]
async fn guesses_are_throttled_by_origin_and_a_stranger_locks_nobody_out() {
    let world = World::with_ops().await;
    let own = Origin {
        browser: Some(world.log_in("ops", RIGHT, &from("192.0.2.1")).await.unwrap().browser),
        ..from("192.0.2.1")
    };
    let checked = async |name: &str, address: &str, guesses: usize| {
        let origin = from(address);
        let outcomes = futures::future::join_all((0..guesses).map(|_| world.log_in(name, "wrong", &origin))).await;
        outcomes.iter().filter(|outcome| matches!(outcome, Err(Error::Unauthenticated(_)))).count()
    };
    assert_eq!([checked("ops", "192.0.2.1", 12).await, checked("nobody", "192.0.2.1", 12).await], [5, 5]);
    assert!(matches!(world.log_in("OPS", RIGHT, &from("192.0.2.1")).await, Err(Error::Throttled(_))));
    assert_eq!([checked("ops", "2001:db8::1", 6).await, checked("ops", "2001:db8::2", 6).await], [5, 0]);
    for (address, allowed) in [("192.0.2.2", 5), ("192.0.2.3", 5), ("192.0.2.4", 1)] {
        assert_eq!(checked("ops", address, 6).await, allowed);
    }
    // The user gets in from their own browser, at the stranger's address, and from a new address.
    world.log_in("ops", RIGHT, &own).await.unwrap();
    world.log_in("ops", RIGHT, &from("192.0.2.5")).await.unwrap();

    let mut sprayed = 0;
    for name in 0..32 {
        sprayed += checked(&name.to_string(), "192.0.2.6", 1).await;
    }
    assert_eq!(sprayed, 30);
    world.sql("update restante.guess set at = at - interval '15 minutes'").await;
    world.log_in("ops", RIGHT, &from("192.0.2.1")).await.unwrap();
}

#[tokio::test]
async fn the_setup_link_makes_one_admin_who_cannot_be_removed() {
    let world = World::new("").await;
    let (db, here) = (&world.db, Origin::default());
    let accept = async |secret: &Secret| links::accept(db, secret, "root", &RIGHT.into(), &here).await;
    let link = links::offer_setup(db).await.unwrap().unwrap().secret;
    assert!(accept(&"guess".into()).await.is_err());
    let (first, second) = tokio::join!(accept(&link), accept(&link));
    assert!(first.is_ok() != second.is_ok() && links::offer_setup(db).await.unwrap().is_none());

    // An admin who has only been invited cannot log in, and so does not count.
    let root = world.behind(&first.or(second).unwrap(), true).await.unwrap();
    let invitation = users::invite(db, &root, "next", &[Role::Admin]).await.unwrap();
    assert!(matches!(accounts::disable(db, &root, AccountKind::User, "root").await, Err(Error::Conflict(_))));
    assert!(matches!(users::set_roles(db, &root, "root", &[Role::Viewer]).await, Err(Error::Conflict(_))));
    assert!(matches!(users::reset_password(db, &root, "root").await, Err(Error::Conflict(_))));
    accept(&invitation.secret).await.unwrap();
    let demote = async |name| users::set_roles(db, &root, name, &[Role::Viewer]).await.is_ok();
    let (one, other) = tokio::join!(demote("root"), demote("next"));
    assert!(one != other);

    let orphan = users::invite(db, &root, "friend", &[Role::Admin]).await.unwrap();
    world.sql("update restante.account set disabled_at = now() where name = 'root'").await;
    assert!(matches!(accept(&orphan.secret).await, Err(Error::Gone(_))));
}

#[tokio::test]
async fn a_reset_ends_the_password_now_and_its_link_works_once_in_its_time() {
    let (world, here) = (World::with_ops().await, Origin::default());
    let login = world.log_in("ops", RIGHT, &here).await.unwrap();
    let reset = async || users::reset_password(&world.db, &admin(), "ops").await.unwrap().secret;
    let accept =
        async |secret: &Secret, password: &str| links::accept(&world.db, secret, "", &password.into(), &here).await;
    let (replaced, link) = (reset().await, reset().await);
    assert!(world.behind(&login, true).await.is_none() && world.log_in("ops", RIGHT, &here).await.is_err());
    assert!(matches!(accept(&replaced, RIGHT).await, Err(Error::Gone(_))));
    assert!(matches!(accept(&link, "short").await, Err(Error::Invalid(_))));
    assert_eq!(world.behind(&accept(&link, "second password").await.unwrap(), true).await.unwrap().name, "Ops");
    assert!(matches!(accept(&link, RIGHT).await, Err(Error::Gone(_))));

    let late = reset().await;
    world.sql("update restante.account_link set expires_at = now()").await;
    assert!(matches!(accept(&late, RIGHT).await, Err(Error::Gone(_))));
}

#[tokio::test]
async fn a_token_that_was_reporting_a_moment_ago_stores_nothing_once_it_has_ended() {
    for ending in ["disabled_at = now()", "expires_at = now()"] {
        let world = World::new("").await;
        let intake = &world.engine.intake;
        let report = async |token: &Secret| {
            let actor = intake.tokens.authenticate(&world.db, token, None).await?;
            intake.report(&actor, entries::read_request(br#"{"source": "orders", "payload": 1}"#)?).await
        };
        let ended = tokens::create(&world.db, &admin(), &producer("ended")).await.unwrap();
        let other = tokens::create(&world.db, &admin(), &producer("other")).await.unwrap();
        report(&ended).await.unwrap();
        report(&other).await.unwrap();
        world.sql(&format!("update restante.account set {ending} where name = 'ended'")).await;

        // Enough of them at once that the two tokens share commits.
        let tokens = [&ended, &other].repeat(10);
        let outcomes = futures::future::join_all(tokens.into_iter().map(report)).await;
        for pair in outcomes.chunks(2) {
            assert!(matches!(pair, [Err(Error::Unauthenticated(_)), Ok(_)]), "{pair:?}");
        }
        assert_eq!(world.number("select count(*) from restante.entry").await, 12);
    }
}

#[tokio::test]
async fn a_token_ends_at_its_expiry() {
    let world = World::new("").await;
    let token = tokens::create(&world.db, &admin(), &NewToken { expires_in: Some(Span::days(1)), ..producer("ci") })
        .await
        .unwrap();
    tokens::authenticate(&world.db, &token, None).await.unwrap();
    assert!(accounts::list(&world.db, &admin(), AccountKind::Token).await.unwrap()[0].last_used_at.is_some());
    world.sql("update restante.account set expires_at = expires_at - interval '24 hours'").await;
    assert_eq!(tokens::authenticate(&world.db, &token, None).await.unwrap_err().to_string(), "the token has expired");
}

#[tokio::test]
async fn a_view_of_a_body_is_recorded_once_for_each_person() {
    let world = World::new("").await;
    let id = world.report(json!({ "source": "a", "payload": 1 })).await;
    for name in ["one", "one", "two", "one"] {
        detail::body(&world.db, &Actor::system(name), id).await.unwrap();
    }
    let query = AuditQuery { target: format!(" Entry {id}"), ..Default::default() };
    let log = audit::list(&world.db, &admin(), &query, Paging::default()).await.unwrap().items;
    assert_eq!(
        log.iter().map(|record| (&*record.action, &*record.actor)).collect::<Vec<_>>(),
        [("entry.view", "two"), ("entry.view", "one")]
    );
}

#[tokio::test]
async fn secrets_are_stored_hashed_and_the_log_of_them_cannot_be_altered() {
    let world = World::new("").await;
    let token = tokens::create(&world.db, &admin(), &NewToken { sources: vec!["Orders".into()], ..producer("ci") })
        .await
        .unwrap();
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
