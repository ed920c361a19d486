use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::FutureExt;
use restante_engine::{
    Error, Span,
    entries::{AttemptResult, Status},
    operations::Action,
    retry::{self, pull::PullResult},
    sources::{self, Backoff},
};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::{
    receiver::{Receiver, code},
    world::{PULL, World, admin, until},
};

#[test]
fn the_delay_doubles_with_jitter_and_stays_within_the_cap() {
    let backoff = Backoff { max_attempts: u32::MAX, base: Span::seconds(10), cap: Span::seconds(3600) };
    for (attempts, ceiling) in [(0, 10), (1, 20), (5, 320), (9, 3600), (31, 3600), (64, 3600), (i32::MAX, 3600)] {
        let delays: BTreeSet<_> = (0..50).map(|_| backoff.delay(attempts)).collect();
        let ceiling = Duration::from_secs(ceiling);
        assert!(delays.len() > 40 && delays.iter().all(|delay| (ceiling / 2..=ceiling).contains(delay)), "{attempts}");
    }
}

#[tokio::test]
async fn an_entry_waits_for_its_time_backs_off_and_dies_at_the_limit() {
    let world = World::new(PULL).await;
    let id = world.orders(1).await[0];
    for ceiling in [10, 20, 40] {
        let wait = world.entry(id).await.summary.next_retry_at.unwrap() - chrono::Utc::now();
        assert!(wait.num_seconds() <= ceiling && world.claim(1).await.items.is_empty());
        world.make_due().await;
        world.settle(&world.claim(1).await, PullResult::Failed).await.unwrap();
    }
    assert_eq!(world.standing(id).await, (Status::Dead, 3));
}

#[tokio::test]
async fn with_no_destination_entries_arrive_dead() {
    let world = World::new("").await;
    assert_eq!(world.standing(world.orders(1).await[0]).await, (Status::Dead, 0));
}

#[tokio::test]
async fn due_entries_go_by_priority_and_then_oldest_first() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&receiver.source("orders", "concurrency = 1")).await;
    world
        .report_all(
            [0, 5, -1, 5, 0]
                .into_iter()
                .enumerate()
                .map(|(n, priority)| json!({ "source": "orders", "payload": { "n": n }, "priority": priority })),
        )
        .await;
    world.sql("update restante.schedule set due_at = due_at - interval '1 hour'").await;
    world.deliver("orders").await;
    assert_eq!(receiver.deliveries().iter().map(|delivery| delivery.n()).collect::<Vec<_>>(), [1, 3, 0, 4, 2]);
}

#[tokio::test]
async fn a_claim_of_ten_takes_ten_whatever_the_statistics_say() {
    let world = World::new(PULL).await;
    world.orders(1).await;
    world.sql("analyze").await;
    world.orders(10_000).await;
    world.make_due().await;
    assert_eq!((world.claim(10).await.items.len(), world.find("status:retrying").await.len()), (10, 10));
}

#[tokio::test]
async fn a_lapsed_lease_cannot_settle() {
    let world = World::new(PULL).await;
    let id = world.orders(1).await[0];
    world.make_due().await;
    let first = world.claim(1).await;
    assert!(world.claim(1).await.items.is_empty());
    world.lapse_leases().await;
    assert!(matches!(world.settle(&first, PullResult::Delivered).await, Err(Error::Conflict(_))));

    assert_eq!(retry::rescue(&world.db).await.unwrap(), 1);
    world.make_due().await;
    let second = world.claim(1).await;
    assert!(world.settle(&first, PullResult::Delivered).await.is_err());
    assert_eq!(world.settle(&second, PullResult::Delivered).await.unwrap().settled, [id]);
    let results: Vec<_> = world.entry(id).await.attempt_log.iter().map(|attempt| attempt.result).collect();
    assert_eq!(results, [AttemptResult::Lapsed, AttemptResult::Delivered]);
}

#[tokio::test]
async fn a_lease_settles_only_its_own_entries() {
    let world = World::new(PULL).await;
    world.orders(2).await;
    world.make_due().await;
    let (mut ours, theirs) = (world.claim(1).await, world.claim(1).await);
    ours.items = theirs.items.clone();
    assert_eq!(world.settle(&ours, PullResult::Delivered).await.unwrap().ignored, [theirs.items[0].id]);
    assert_eq!(world.find("status:retrying").await.len(), 2);
}

#[tokio::test]
async fn a_courier_whose_lease_lapsed_settles_nothing() {
    let gate = Arc::new(Semaphore::new(0));
    let receiver = Receiver::new({
        let gate = gate.clone();
        move |_| gate.clone().acquire_owned().map(drop)
    })
    .await;
    let world = World::new(&receiver.source("orders", "")).await;
    let id = world.orders(1).await[0];
    world.make_due().await;
    let interfere = async {
        until("it is sent", async || receiver.deliveries().len() == 1).await;
        world.sql("select from restante.source for update; update restante.lease set expires_at = now()").await;
        gate.add_permits(1);
    };
    let stop = CancellationToken::new();
    let (outcome, ()) = tokio::join!(
        retry::deliver(&world.db, "orders", world.engine.destination("orders").unwrap(), &stop),
        interfere
    );
    assert!(outcome.is_err());
    assert_eq!(world.standing(id).await, (Status::Retrying, 1));
}

#[tokio::test]
async fn a_paused_source_sends_nothing_even_by_hand() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&receiver.source("orders", "")).await;
    world.orders(3).await;
    sources::set_paused(&world.db, &admin(), "ORDERS", true, None).await.unwrap();
    world.operate(Action::Retry, "*").await;
    assert_eq!((world.deliver("orders").await, retry::upcoming(&world.db, &[]).await.unwrap().len()), (0, 0));
    sources::set_paused(&world.db, &admin(), "orders", false, None).await.unwrap();
    assert_eq!(world.deliver("orders").await, 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrency_holds_across_couriers() {
    let counters = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let receiver = Receiver::new({
        let counters = counters.clone();
        move |_| {
            let counters = counters.clone();
            async move {
                counters[1].fetch_max(counters[0].fetch_add(1, SeqCst) + 1, SeqCst);
                tokio::time::sleep(Duration::from_millis(10)).await;
                counters[0].fetch_sub(1, SeqCst);
            }
        }
    })
    .await;
    let world = World::new(&receiver.source("orders", "concurrency = 5")).await;
    world.orders(400).await;
    world.make_due().await;
    let sent = tokio::join!(world.deliver("orders"), world.deliver("orders"), world.deliver("orders"));
    assert_eq!((sent.0 + sent.1 + sent.2, receiver.deliveries().len(), counters[1].load(SeqCst)), (400, 400, 5));
    world.assert_consistent().await;
}

#[tokio::test]
async fn the_rate_and_the_concurrency_are_shared_by_all_who_claim() {
    let mut world = World::new(&format!("{PULL}rate = 0.01")).await;
    world.orders(20).await;
    world.make_due().await;
    assert_eq!([world.claim(10).await.items.len(), world.claim(10).await.items.len()], [1, 0]);
    world.sql("update restante.source set tokens_at = tokens_at - interval '100 seconds'").await;
    assert_eq!(world.claim(10).await.items.len(), 1);

    world.configure(&format!("{PULL}concurrency = 6")).await;
    let batch = world.claim(10).await;
    assert_eq!([batch.items.len(), world.claim(10).await.items.len()], [4, 0]);
    world.settle(&batch, PullResult::Delivered).await.unwrap();
    assert_eq!(world.claim(10).await.items.len(), 4);
}

#[tokio::test]
async fn couriers_together_go_no_faster_than_the_rate() {
    let receiver = Receiver::answering(200).await;
    let world = World::new(&receiver.source("orders", "rate = 100")).await;
    world.orders(61).await;
    world.make_due().await;
    let started = std::time::Instant::now();
    tokio::join!(world.deliver("orders"), world.deliver("orders"));
    assert!(receiver.deliveries().len() == 61 && started.elapsed() >= Duration::from_millis(500));
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let receiver =
        Receiver::new(|delivery| async move { (code([429, 500][delivery.n() as usize]), [("retry-after", "7200")]) })
            .await;
    let world = World::new(&receiver.source("orders", "")).await;
    let ids = world.orders(2).await;
    world.make_due().await;
    world.deliver("orders").await;
    for id in ids {
        assert!((world.entry(id).await.summary.next_retry_at.unwrap() - chrono::Utc::now()).num_seconds() > 7000);
    }
}

#[tokio::test]
async fn resent_entries_resolve_only_if_their_source_assumes_so() {
    let mut world = World::new(crate::world::BY_HAND).await;
    let id = world.orders(1).await[0];
    world.sql("update restante.entry set status = 'resent', changed_at = now() - interval '2 hours'").await;
    assert_eq!(retry::assume_resolved(&world.db).await.unwrap(), 0);
    world.configure(&format!("{PULL}assume_resolved_after = '1h'")).await;
    assert_eq!((retry::assume_resolved(&world.db).await.unwrap(), world.standing(id).await.0), (1, Status::Resolved));
}
