use std::collections::BTreeMap;

use lapin::{
    BasicProperties, Channel, Connection, ExchangeKind,
    message::Delivery,
    options::{BasicRejectOptions, QueueDeclareOptions},
    types::{AMQPValue, DecimalValue, FieldArray, FieldTable, ShortString},
};
use restante_engine::{
    bridges::read_delivery,
    entries::{EntryId, Status},
    operations::{self, Action},
};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    bridges::store,
    proxy::Proxy,
    world::{World, admin, service, until},
};

fn table<const N: usize>(pairs: [(&str, AMQPValue); N]) -> FieldTable {
    pairs.into_iter().map(|(name, value)| (name.into(), value)).collect::<BTreeMap<_, _>>().into()
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

/// An exchange that feeds the queues `work` and `other`. What `work` rejects goes to `dead`.
struct Broker {
    _connection: Connection,
    channel: Channel,
    prefix: String,
}

impl Broker {
    async fn at(url: &str, prefix: String) -> Self {
        let connection = Connection::connect(url, Default::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(Default::default()).await.unwrap();
        Self { _connection: connection, channel, prefix }
    }

    async fn new() -> Self {
        let broker = Self::at(&service("TEST_AMQP_URL"), format!("{:x}.", rand::random::<u64>())).await;
        let (channel, exchange) = (&broker.channel, broker.name("events"));
        channel.exchange_declare(exchange.clone(), ExchangeKind::Fanout, Default::default(), table([])).await.unwrap();
        broker.declare("dead", table([("x-queue-type", text("quorum"))])).await;
        for (queue, arguments) in [("work", broker.leading_to("dead")), ("other", table([]))] {
            broker.declare(queue, arguments).await;
            channel
                .queue_bind(broker.name(queue), exchange.clone(), "".into(), Default::default(), table([]))
                .await
                .unwrap();
        }
        broker
    }

    fn name(&self, name: &str) -> ShortString {
        format!("{}{name}", self.prefix).into()
    }

    fn leading_to(&self, queue: &str) -> FieldTable {
        table([("x-dead-letter-exchange", text("")), ("x-dead-letter-routing-key", text(self.name(queue).as_str()))])
    }

    async fn declare(&self, queue: &str, arguments: FieldTable) {
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        self.channel.queue_declare(self.name(queue), durable, arguments).await.unwrap();
    }

    fn bridge(&self, url: &str, more: &str) -> String {
        format!(
            "[bridges.parked]\nkind = 'rabbitmq'\nurl = '{url}'\nqueue = '{}'\nsource = 'orders'\n{more}",
            self.name("dead")
        )
    }

    async fn world(&self, more: &str) -> World {
        World::new(&self.bridge(&service("TEST_AMQP_URL"), more)).await
    }

    /// To the exchange if `to` is `events`, and otherwise to that queue.
    async fn publish(&self, to: &str, body: &[u8], properties: BasicProperties) {
        let (exchange, key) =
            if to == "events" { (self.name(to), "order.paid".into()) } else { ("".into(), self.name(to)) };
        assert!(
            self.channel
                .basic_publish(exchange, key, Default::default(), body, properties)
                .await
                .unwrap()
                .await
                .unwrap()
                .is_ack()
        );
    }

    async fn park(&self, ids: std::ops::Range<u32>) {
        for id in ids {
            self.publish("dead", b"{}", BasicProperties::default().with_message_id(id.to_string().into())).await;
        }
    }

    async fn get(&self, queue: &str) -> Delivery {
        let mut got = None;
        until("a message comes", async || {
            got = self.channel.basic_get(self.name(queue), Default::default()).await.unwrap();
            got.is_some()
        })
        .await;
        got.unwrap().delivery
    }

    async fn reject(&self) -> Delivery {
        let delivery = self.get("work").await;
        delivery.reject(BasicRejectOptions { requeue: false }).await.unwrap();
        delivery
    }

    /// How many messages wait in the queue, and how many consumers it has.
    async fn counts(&self, queue: &str) -> (u32, u32) {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue = self.channel.queue_declare(self.name(queue), passive, table([])).await.unwrap();
        (queue.message_count(), queue.consumer_count())
    }

    /// Whatever was not acknowledged returns to the queue when its consumer goes.
    async fn assert_drained(&self, running: impl Send) {
        drop(running);
        until("nothing is left", async || self.counts("dead").await == (0, 0)).await;
    }
}

async fn replay(world: &World, q: &str) {
    world.operate(Action::Retry, q).await;
    world.deliver("orders").await;
}

#[tokio::test]
async fn a_rejected_message_is_replayed_to_its_queue_alone_with_its_properties_and_typed_headers() {
    let broker = Broker::new().await;
    let world = broker.world("").await;
    let typed = table([
        ("small", AMQPValue::ShortShortInt(-3)),
        ("big", AMQPValue::LongLongInt(i64::MAX)),
        ("real", AMQPValue::Double(0.1)),
        ("decimal", AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 110 })),
        ("when", AMQPValue::Timestamp(1_800_000_000)),
        ("bytes", AMQPValue::ByteArray(vec![0, 255].into())),
        (
            "nested",
            AMQPValue::FieldTable(table([(
                "list",
                AMQPValue::FieldArray(vec![AMQPValue::Boolean(true), AMQPValue::Void].into()),
            )])),
        ),
        ("authorization", text("hush")),
    ]);
    let properties = BasicProperties::default()
        .with_message_id("m1".into())
        .with_correlation_id("c1".into())
        .with_reply_to("r".into())
        .with_type("order.paid".into())
        .with_content_type("application/x-thing".into())
        .with_content_encoding("none".into())
        .with_app_id("shop".into())
        .with_timestamp(7)
        .with_priority(3)
        .with_delivery_mode(2);
    let (body, mut sent): (Vec<u8>, _) = ((0..=255).collect(), typed.clone());
    sent.insert("CC".into(), AMQPValue::FieldArray(vec![text(broker.name("other").as_str())].into()));
    broker.publish("events", &body, properties.clone().with_headers(sent).with_user_id("tester".into())).await;
    broker.reject().await;
    let running = world.run_bridge();
    world.has_entries(1).await;
    let q = format!(
        "error.type:rejected type:order.paid header.small:-3 context.routing_key:order.paid context.queue:{}",
        broker.name("work")
    );
    let id = world.find(&q).await[0];
    let entry = world.entry(id).await;
    assert!(entry.summary.status == Status::Dead && !json!(entry).to_string().contains("hush"));

    replay(&world, "*").await;
    let (replayed, mut expected) = (broker.get("work").await, typed);
    expected.insert("restante-entry".into(), text(&id.to_string())).insert("restante-attempt".into(), text("1"));
    assert_eq!((replayed.data, replayed.properties), (body, properties.with_headers(expected)));
    assert_eq!((world.standing(id).await, broker.counts("other").await.0), ((Status::Resent, 1), 1));
    broker.assert_drained(running).await;
}

#[tokio::test]
async fn a_consumer_that_always_rejects_makes_one_entry_that_ends_dead_with_headers_that_do_not_grow() {
    let broker = Broker::new().await;
    let world = broker.world("[sources.orders]\nretry.max_attempts = 3").await;
    let _running = world.run_bridge();
    broker.publish("work", b"{}", BasicProperties::default().with_headers(table([("a", text("b"))]))).await;
    broker.reject().await;
    world.has_entries(1).await;
    let id = world.find("*").await[0];
    for attempt in 0..3 {
        until("it waits", async || world.standing(id).await == (Status::Waiting, attempt)).await;
        world.make_due().await;
        let (_, delivery) = tokio::join!(world.deliver("orders"), broker.reject());
        assert_eq!(delivery.properties.headers().as_ref().unwrap().inner().len(), 3);
    }
    until("it is dead", async || world.standing(id).await == (Status::Dead, 3)).await;
    world.has_entries(1).await;
    assert!(world.entry(id).await.attempt_log.iter().all(|attempt| !attempt.result.is_success()));

    // A consumer that copies the headers onto another message makes another entry.
    let copied = table([("restante-entry", text(&id.to_string())), ("restante-attempt", text("3"))]);
    broker.publish("dead", b"other", BasicProperties::default().with_headers(copied)).await;
    world.has_entries(2).await;
    world.assert_consistent().await;
}

#[tokio::test]
async fn among_many_replays_only_those_that_were_routed_count() {
    let broker = Broker::new().await;
    let mut world = broker.world("").await;
    let _running = world.run_bridge();
    for n in 0..60 {
        let queue = text(broker.name(["work", "gone"][n % 2]).as_str());
        let headers = table([("x-original-exchange", text("")), ("x-original-routingKey", queue)]);
        broker.publish("dead", n.to_string().as_bytes(), BasicProperties::default().with_headers(headers)).await;
    }
    broker.park(0..1).await;
    world.has_entries(61).await;
    replay(&world, "*").await;
    assert_eq!(world.find("status:resent").await, world.find("context.queue:*work").await);
    let dead = world.find("status:dead").await;
    let reply = async |world: &World, id: EntryId| world.entry(id).await.attempt_log.pop().unwrap().reply;
    assert!(
        dead.len() == 31
            && reply(&world, dead[0]).await.starts_with("not routed")
            && reply(&world, dead[30]).await.contains("set `origin`")
    );

    world.configure(&broker.bridge(&service("TEST_AMQP_URL"), &format!("origin = '{}'", broker.name("other")))).await;
    operations::edit_and_retry(&world.db, &admin(), dead[30], "[]".into(), None).await.unwrap();
    world.report(json!({ "source": "orders", "payload": 1, "headers": { "BCC": "x" } })).await;
    replay(&world, "status:dead attempts:0").await;
    assert_eq!([broker.counts("work").await.0, broker.counts("other").await.0], [30, 2]);
}

#[tokio::test]
async fn the_origin_is_found_under_a_wait_queue() {
    let broker = Broker::new().await;
    let mut waiting = broker.leading_to("dead");
    waiting.insert("x-message-ttl".into(), AMQPValue::LongInt(0));
    broker.declare("wait", waiting).await;
    broker.channel.queue_delete(broker.name("work"), Default::default()).await.unwrap();
    broker.declare("work", broker.leading_to("wait")).await;
    broker.publish("work", b"{}", Default::default()).await;
    broker.reject().await;
    let delivery = broker.get("dead").await;
    let report = read_delivery("orders", broker.name("dead").as_str(), &delivery.properties, delivery.data).report;
    assert!(
        report.context.unwrap().contains(&format!("\"queue\":\"{}\"", broker.name("work")))
            && report.error.kind.unwrap() == "rejected"
    );
}

#[test]
fn springs_headers_give_the_error_and_are_not_replayed() {
    let stack = "org.springframework.amqp.ListenerExecutionFailedException: threw\n\tat a.B.c(B.java:1)\nCaused by: java.lang.IllegalStateException: no stock\n";
    let headers = table([
        ("x-exception-message", text("no\0stock")),
        ("x-exception-stacktrace", text(stack)),
        ("x-original-exchange", text("events")),
        ("x-original-routingKey", text("order.paid")),
        ("x-death", AMQPValue::FieldArray(FieldArray::from(vec![AMQPValue::Void]))),
    ]);
    let report = read_delivery("orders", "dead", &BasicProperties::default().with_headers(headers), Vec::new()).report;
    assert_eq!(
        (report.error.headline(), report.headers),
        ("java.lang.IllegalStateException: no\u{FFFD}stock".into(), vec![])
    );
    assert_eq!(report.context.unwrap(), r#"{"exchange":"events","routing_key":"order.paid"}"#);
}

#[tokio::test]
async fn messages_that_were_stored_and_not_acknowledged_make_no_second_entry() {
    let broker = Broker::new().await;
    let world = broker.world("").await;
    broker.park(0..20).await;
    store(&mut world.engine.bridges[0].open().await.unwrap(), 20).await;
    until("they are back", async || broker.counts("dead").await == (20, 0)).await;
    broker.park(20..21).await;
    let running = world.run_bridge();
    world.has_entries(21).await;
    broker.assert_drained(running).await;
    world.has_entries(21).await;
}

#[tokio::test]
async fn a_message_that_is_parked_again_with_the_same_id_is_a_new_failure() {
    let broker = Broker::new().await;
    let world = broker.world("").await;
    let mut drain = world.engine.bridges[0].open().await.unwrap();
    for entries in 1..=2 {
        broker.park(0..1).await;
        while drain.take().await.unwrap() == 0 {}
        drain.store().await.unwrap();
        drain.acknowledge().await.unwrap();
        assert_eq!(world.find("*").await.len(), entries);
    }
}

#[tokio::test]
async fn a_trial_waits_for_the_consumer_and_halts_if_it_still_rejects() {
    let broker = Broker::new().await;
    let world = broker.world(&format!("origin = '{}'", broker.name("work"))).await;
    let mut drain = world.engine.bridges[0].open().await.unwrap();
    world.orders(150).await;
    let operation = world.operate(Action::Retry, "*").await;
    assert_eq!(world.deliver("orders").await, 20);
    // However slow this machine is, the trial has only just been sent.
    world.sql("update restante.operation_outcome set at = now() + interval '1 hour'").await;
    assert!(world.advance(&operation).await.on_trial);

    for _ in 0..20 {
        broker.reject().await;
    }
    until("they are back", async || {
        drain.take().await.unwrap();
        drain.store().await.unwrap();
        world.find("status:resent").await.is_empty()
    })
    .await;
    assert_eq!((world.advance(&operation).await.state, world.deliver("orders").await), (operations::State::Halted, 0));
}

#[tokio::test]
async fn check_refuses_an_origin_that_a_replay_could_not_go_to() {
    let broker = Broker::new().await;
    let world = broker.world(&format!("origin = '{}'", broker.name("gone"))).await;
    let faults: Vec<_> = world.engine.check().await.into_iter().filter_map(|finding| finding.outcome.err()).collect();
    assert!(matches!(&faults[..], [fault] if fault.to_string().contains("gone")), "{faults:?}");
}

#[tokio::test]
async fn a_lost_connection_is_made_again_and_a_replay_meanwhile_spends_no_attempt() {
    let (broker, proxy) = (Broker::new().await, Proxy::before(&service("TEST_AMQP_URL")).await);
    let world = World::new(&broker.bridge(&proxy.url, &format!("origin = '{}'", broker.name("work")))).await;
    let running = world.run_bridge();
    broker.park(0..1).await;
    world.has_entries(1).await;
    proxy.fail_after(3000);
    broker.park(1..200).await;
    until("it says so", async || world.bridge_error().await.is_some()).await;
    let id = world.find("context.message_id:0").await[0];
    replay(&world, &format!("id:{id}")).await;
    assert_eq!(world.standing(id).await, (Status::Waiting, 0));

    proxy.fail_after(i64::MAX);
    world.has_entries(200).await;
    world.make_due().await;
    world.deliver("orders").await;
    assert_eq!(world.standing(id).await, (Status::Resent, 1));
    until("it says so", async || world.bridge_error().await.is_none()).await;
    broker.assert_drained(running).await;
}

/// A way to the broker on which `BAD!` becomes four bytes that are not UTF-8, which the client would not send.
async fn corrupting_proxy() -> String {
    let mut url = url::Url::parse(&service("TEST_AMQP_URL")).unwrap();
    let (listener, port) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), url.port().unwrap());
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    tokio::spawn(async move {
        let (mut from_client, mut to_client) = listener.accept().await.unwrap().0.into_split();
        let (mut from_server, mut to_server) =
            tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap().into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_server, &mut to_client).await });
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = from_client.read(&mut buffer).await {
            if let Some(at) = buffer[..length].windows(4).position(|bytes| bytes == b"BAD!") {
                buffer[at..at + 4].fill(0xFF);
            }
            to_server.write_all(&buffer[..length]).await.unwrap();
        }
    });
    url.into()
}

#[tokio::test]
async fn an_oversized_message_and_a_malformed_one_are_kept_and_block_none_behind_them_over_tls() {
    let broker = Broker::new().await;
    broker.publish("dead", &vec![b'x'; 17 << 20], BasicProperties::default().with_message_id("big".into())).await;
    broker.park(0..5).await;
    let corrupting = Broker::at(&corrupting_proxy().await, broker.prefix.clone()).await;
    corrupting.publish("dead", b"odd", BasicProperties::default().with_correlation_id("BAD!".into())).await;
    broker.park(5..10).await;

    let mut world = World::new(&broker.bridge(&service("TEST_AMQPS_URL"), "")).await;
    let refusal = world.engine.bridges[0].open().await.err().unwrap().to_string();
    assert!(refusal.contains("UnknownIssuer"), "{refusal}");
    world
        .configure(&broker.bridge(&service("TEST_AMQPS_URL"), &format!("ca_file = '{}'", service("TEST_AMQP_CA"))))
        .await;
    let running = world.run_bridge();
    world.has_entries(12).await;
    assert_eq!(world.body(world.find("error:\"over the limit\"").await[0]).await.unwrap().len(), 17 << 20);
    assert_eq!(world.body(world.find("error:malformed").await[0]).await.unwrap(), b"odd");
    until("it subscribes again", async || broker.counts("dead").await == (0, 1)).await;
    broker.park(10..11).await;
    world.has_entries(13).await;
    broker.assert_drained(running).await;
}
