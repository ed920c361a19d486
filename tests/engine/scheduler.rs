use std::sync::Arc;

use restante_engine::{
    Engine,
    config::Config,
    db::{Db, Topic},
    entries::Status,
    operations::{self, Action, Start},
    scheduler, sources,
};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    receiver::Receiver,
    world::{World, admin, until},
};

/// Runs the scheduler as another process would: it shares nothing with the world but the database.
async fn elsewhere(world: &World) -> (Db, DropGuard) {
    elsewhere_by(world, &world.url).await
}

async fn elsewhere_by(world: &World, url: &str) -> (Db, DropGuard) {
    let (db, stop) = (Db::connect(&url.into()).await.unwrap(), CancellationToken::new());
    let engine = Engine::new(db.clone(), Config::clone(&world.engine.config), world.dir.path()).await.unwrap();
    tokio::spawn(scheduler::run(watch::channel(Arc::new(engine)).1, stop.clone()));
    (db, stop.drop_guard())
}

#[tokio::test]
async fn a_notification_wakes_another_process() {
    let world = World::new(crate::world::PULL).await;
    let (db, _running) = elsewhere(&world).await;
    until("it listens", async || db.is_listening()).await;
    let wakeups = db.subscribe(Topic::Deliveries);
    sources::set_paused(&world.db, &admin(), "orders", false, None).await.unwrap();
    until("it is woken", async || wakeups.has_changed().unwrap()).await;
}

#[tokio::test]
async fn retries_still_run_while_listen_is_cut_and_the_health_says_polling() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&receiver.source("orders", "retry = { max_attempts = 0 }")).await;
    let id = world.orders(1).await[0];
    let (db, _running) = elsewhere(&world).await;
    until("it listens", async || db.is_listening()).await;
    let cut = "select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and query like 'LISTEN%'";
    world.sql(cut).await;
    until("it polls", async || !db.is_listening()).await;

    // Scheduled by plain SQL, so that no notification is ever sent for it.
    world.sql("update restante.entry set status = 'waiting'; insert into restante.schedule (entry_id, source_id, failed_at, priority) select id, source_id, failed_at, 0 from restante.entry").await;
    until("it is delivered", async || world.standing(id).await.0 == Status::Resolved).await;
    until("it listens again", async || db.is_listening()).await;
}

/// Stands before the database as a pooler does: LISTEN succeeds, and no notification comes. Counts those it drops.
async fn deaf_proxy(url: &str) -> (String, watch::Receiver<usize>) {
    let (mut url, listener) = (url::Url::parse(url).unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (port, (dropped, count)) = (url.port().unwrap(), watch::channel(0));
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    url.set_query(Some("sslmode=disable"));
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut from_client, mut to_client) = client.into_split();
            let (from_server, mut to_server) = TcpStream::connect(("127.0.0.1", port)).await.unwrap().into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from_client, &mut to_server).await });
            let (mut from_server, mut head, dropped) = (BufReader::new(from_server), [0; 5], dropped.clone());
            to_client.as_ref().set_nodelay(true).unwrap();
            tokio::spawn(async move {
                while from_server.read_exact(&mut head).await.is_ok() {
                    let mut rest = vec![0; u32::from_be_bytes(head[1..].try_into().unwrap()) as usize - 4];
                    from_server.read_exact(&mut rest).await?;
                    match head[0] {
                        b'A' => dropped.send_modify(|count| *count += 1),
                        _ => to_client.write_all(&[&head[..], &rest].concat()).await?,
                    }
                }
                std::io::Result::Ok(())
            });
        }
    });
    (url.into(), count)
}

#[tokio::test]
async fn retries_still_run_when_listen_never_delivers() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&receiver.source("orders", "retry = { max_attempts = 0 }")).await;
    let (id, (url, dropped)) = (world.orders(1).await[0], deaf_proxy(&world.url).await);
    let (db, _running) = elsewhere_by(&world, &url).await;
    until("its own ping is dropped", async || *dropped.borrow() > 0).await;

    let draft = world.draft(Action::Retry, "*").await.unwrap();
    operations::start(&world.db, &admin(), draft.id, &Start::default()).await.unwrap();
    until("it is delivered", async || world.standing(id).await.0 == Status::Resolved).await;
    assert!(!db.is_listening());
}

#[tokio::test]
async fn a_stuck_source_does_not_delay_another() {
    let (stuck, quick) = (Receiver::new(|_| std::future::pending::<()>()).await, Receiver::answering(200).await);
    let by_hand = "retry = { max_attempts = 0 }";
    let world = World::new(
        &(stuck.source("stuck", by_hand).replace("secret =", "timeout = '10m', secret =")
            + &quick.source("quick", by_hand)),
    )
    .await;
    world
        .report_all((0..400).map(|n| json!({ "source": if n < 200 { "stuck" } else { "quick" }, "payload": n })))
        .await;
    let _running = elsewhere(&world).await;
    let draft = world.draft(Action::Retry, "*").await.unwrap();
    operations::start(&world.db, &admin(), draft.id, &Start { trial: Some(0), ..Default::default() }).await.unwrap();
    until("the quick one is done", async || quick.deliveries().len() == 200 && stuck.deliveries().len() == 16).await;
}

#[tokio::test]
async fn the_scheduler_drains_the_inbox_and_retries_by_itself() {
    let receiver = Receiver::answering(500).await;
    let world = World::new(&receiver.source("orders", "retry = { max_attempts = 3, base = '20ms' }")).await;
    world.sql("select restante.dead_letter('orders', '{}')").await;
    let _running = elsewhere(&world).await;
    until("it is dead", async || world.find("status:dead attempts:3").await.len() == 1).await;
    let duties = world.engine.health(&admin()).await.unwrap().duties;
    assert!(duties.len() == scheduler::Duty::ALL.len() && duties.iter().all(|duty| duty.error.is_none()), "{duties:?}");
}
