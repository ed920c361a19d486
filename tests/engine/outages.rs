use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering::SeqCst},
};

use restante_engine::{entries::Status, sources};

use crate::{
    receiver::{Receiver, code},
    world::{World, admin},
};

async fn is_down(world: &World) -> bool {
    sources::list(&world.db, &admin()).await.unwrap()[0].down_since.is_some()
}

#[tokio::test]
async fn an_outage_spends_no_attempts_and_is_probed_one_entry_at_a_time() {
    for busy in [429, 502, 503, 504] {
        let status = Arc::new(AtomicU16::new(busy));
        let answer = status.clone();
        let receiver = Receiver::new(move |_| std::future::ready(code(answer.load(SeqCst)))).await;
        let world = World::new(&receiver.source("orders", "retry = { max_attempts = 1 }")).await;
        world.orders(200).await;
        world.make_due().await;
        assert!(world.deliver("orders").await < 100 && is_down(&world).await);
        for _ in 0..3 {
            world.sql("update restante.source set probe_at = now() + interval '1 hour'").await;
            assert_eq!(world.deliver("orders").await, 0);
            world.make_due().await;
            assert!((1..=2).contains(&world.deliver("orders").await));
        }
        assert_eq!(world.find("status:waiting attempts:0").await.len(), 200);

        status.store(200, SeqCst);
        world.make_due().await;
        assert_eq!((world.deliver("orders").await, is_down(&world).await), (200, false));
        assert_eq!(world.find("status:resolved attempts:1").await.len(), 200);
        world.assert_consistent().await;
    }
}

#[tokio::test]
async fn a_refused_connection_spends_no_attempts() {
    // Bound and not listening, so that the port is ours and refuses.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut receiver = Receiver::answering(200).await;
    receiver.url = format!("http://{}/", closed.local_addr().unwrap());
    let world = World::new(&receiver.source("orders", "retry = { max_attempts = 1 }")).await;
    world.orders(50).await;
    for _ in 0..3 {
        world.make_due().await;
        world.deliver("orders").await;
    }
    assert_eq!((world.find("status:waiting attempts:0").await.len(), is_down(&world).await), (50, true));
}

#[tokio::test]
async fn an_entry_that_alone_draws_503_spends_its_attempts() {
    let receiver = Receiver::new(|delivery| async move {
        code(if delivery.header("restante-entry") == Some("1") { 503 } else { 200 })
    })
    .await;
    let world = World::new(&receiver.source("orders", "retry = { max_attempts = 2 }")).await;
    for _ in 0..6 {
        world.orders(2).await;
        world.deliver("orders").await;
        // The others go first, and the one after them.
        world.sql("update restante.schedule set due_at = now() where entry_id > 1").await;
        world.deliver("orders").await;
        world.make_due().await;
        world.deliver("orders").await;
    }
    assert_eq!(world.standing(restante_engine::entries::EntryId(1)).await, (Status::Dead, 2));
    assert_eq!(world.find("status:resolved").await.len(), 11);
}

#[tokio::test]
async fn entries_that_always_draw_503_cannot_keep_their_source_down() {
    let receiver = Receiver::new(|delivery| async move { code(if delivery.n() < 6 { 503 } else { 200 }) }).await;
    let world = World::new(&receiver.source("orders", "concurrency = 1")).await;
    world.orders(30).await;
    for _ in 0..8 {
        world.make_due().await;
        world.deliver("orders").await;
    }
    assert_eq!(world.find("status:resolved").await.len(), 24);
}
