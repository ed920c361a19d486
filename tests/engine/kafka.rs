//! Against librdkafka's mock cluster.

use std::time::Duration;

use bytes::BufMut;
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{Consumer, StreamConsumer},
    message::{Header, Headers, OwnedHeaders},
    mocking::MockCluster,
    producer::{DefaultProducerContext, FutureProducer, FutureRecord},
    types::{RDKafkaApiKey, RDKafkaRespErr},
};
use restante_engine::{Engine, config::Config, entries::Status, operations::Action};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    bridges::store,
    world::{World, until},
};

type Pairs = Vec<(String, Option<Vec<u8>>)>;

fn pairs(pairs: &[(&str, &[u8])]) -> Pairs {
    pairs.iter().map(|(name, value)| ((*name).into(), Some(value.to_vec()))).collect()
}

fn spring(partition: i32) -> Pairs {
    pairs(&[
        ("kafka_dlt-original-topic", b"orders"),
        ("kafka_dlt-original-partition", &partition.to_be_bytes()),
        ("kafka_dlt-original-offset", &(1_i64 << 40).to_be_bytes()),
        ("kafka_dlt-exception-fqcn", b"ListenerExecutionFailedException"),
        ("kafka_dlt-exception-cause-fqcn", b"java.lang.IllegalStateException"),
        ("kafka_dlt-exception-message", b"no stock"),
    ])
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Record {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Pairs,
}

/// The topics `orders`, with four partitions, and `dead`.
struct Cluster {
    producer: FutureProducer,
    mock: MockCluster<'static, DefaultProducerContext>,
}

impl Cluster {
    fn new() -> Self {
        let mock = MockCluster::new(1).unwrap();
        mock.create_topic("orders", 4, 1).and(mock.create_topic("dead", 1, 1)).unwrap();
        let mut config = ClientConfig::new();
        let producer = config
            .set("bootstrap.servers", mock.bootstrap_servers())
            .set("message.max.bytes", "100000000")
            .set("linger.ms", "0");
        // Compressed, because the mock keeps only a few megabytes of a partition.
        Self { producer: producer.set("compression.type", "lz4").create().unwrap(), mock }
    }

    fn bridge(&self, more: &str) -> String {
        let brokers = self.mock.bootstrap_servers();
        format!(
            "[bridges.parked]\nkind = 'kafka'\nbrokers = '{brokers}'\ntopic = 'dead'\nsource = 'orders'\noptions.session.timeout.ms = 4000\n{more}"
        )
    }

    async fn park(&self, Record { key, value, headers }: Record) {
        let headers = headers
            .iter()
            .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: value.as_ref() }));
        let record =
            FutureRecord { key: key.as_ref(), payload: value.as_ref(), ..FutureRecord::to("dead").headers(headers) };
        self.producer.send(record, Duration::ZERO).await.unwrap();
    }

    /// Records that are alike but for their offsets.
    async fn park_alike(&self, count: usize) {
        for _ in 0..count {
            self.park(Record { value: Some(b"{}".into()), headers: spring(0), key: None }).await;
        }
    }

    async fn read(&self, partition: i32, offset: i64) -> Record {
        let mut config = ClientConfig::new();
        let consumer: StreamConsumer =
            config.set("bootstrap.servers", self.mock.bootstrap_servers()).set("group.id", "test").create().unwrap();
        let mut place = TopicPartitionList::new();
        place.add_partition_offset("orders", partition, Offset::Offset(offset)).and(consumer.assign(&place)).unwrap();
        let message = tokio::time::timeout(Duration::from_secs(60), consumer.recv()).await.unwrap().unwrap();
        let headers = message.headers().unwrap().iter().map(|header| (header.key.into(), header.value.map(Vec::from)));
        Record {
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: headers.collect(),
        }
    }
}

async fn replay(world: &World, q: &str) {
    world.operate(Action::Retry, q).await;
    world.deliver("orders").await;
}

#[tokio::test]
async fn a_replay_keeps_the_key_the_partition_and_the_headers_and_a_tombstone_stays_one() {
    let cluster = Cluster::new();
    let world = World::new(&cluster.bridge("origin = 'orders'")).await;
    let own = [pairs(&[("a", &[0, 255]), ("a", b""), ("x-api-key", b"hush")]), vec![("none".into(), None)]].concat();
    let connect = pairs(&[
        ("__connect.errors.topic", b"orders"),
        ("__connect.errors.partition", b"2"),
        ("__connect.errors.connector.name", b"sink"),
        ("__connect.errors.exception.class.name", b"DataException"),
    ]);
    let retried = [
        spring(1),
        pairs(&[("kafka_dlt-original-topic", b"orders-retry-0"), ("kafka_dlt-original-partition", &[0; 4])]),
    ]
    .concat();
    // Java's client puts the key `a` in partition 0 of 4.
    let cases: [(_, &[u8], Option<&[u8]>, _, _); 4] = [
        (
            spring(3),
            &[0, 159],
            None,
            3,
            "error.type:java.lang.IllegalStateException context.offset:1099511627776 context.partition:3",
        ),
        (connect, b"k", Some(b""), 2, "error.type:DataException context.connector:sink context.key:k"),
        (retried, b"", Some(b"null"), 1, "context.topic:orders context.partition:1"),
        (Vec::new(), b"a", Some(&[255]), 0, "-has:context.topic"),
    ];
    for (failure, key, value, ..) in &cases {
        cluster
            .park(Record {
                key: Some(key.to_vec()),
                value: value.map(Vec::from),
                headers: [own.clone(), failure.clone()].concat(),
            })
            .await;
    }
    let _running = world.run_bridge();
    world.has_entries(4).await;
    assert_eq!(world.find("status:dead").await.len(), 4, "a broker's source retries by hand only");
    replay(&world, "*").await;
    for (_, key, value, partition, q) in cases {
        let id = world.find(&format!("status:resent {q}")).await[0].to_string();
        let headers = [own.clone(), pairs(&[("restante-entry", id.as_bytes()), ("restante-attempt", b"1")])].concat();
        assert_eq!(
            cluster.read(partition, 0).await,
            Record { key: Some(key.into()), value: value.map(Vec::from), headers },
            "{q}"
        );
    }
}

#[tokio::test]
async fn a_consumer_that_always_rejects_makes_one_entry_that_ends_dead_with_headers_that_do_not_grow() {
    let cluster = Cluster::new();
    let world = World::new(&cluster.bridge("[sources.orders]\nretry.max_attempts = 3")).await;
    cluster.park_alike(1).await;
    let _running = world.run_bridge();
    world.has_entries(1).await;
    let id = world.find("*").await[0];
    for attempt in 0..3 {
        until("it waits", async || world.standing(id).await == (Status::Waiting, attempt)).await;
        world.make_due().await;
        world.deliver("orders").await;
        let replayed = cluster.read(0, attempt.into()).await;
        assert_eq!(replayed.headers.len(), 2);
        cluster.park(Record { headers: [replayed.headers, spring(0)].concat(), ..replayed }).await;
    }
    until("it is dead", async || world.standing(id).await == (Status::Dead, 3)).await;
    world.has_entries(1).await;
}

#[tokio::test]
async fn a_replay_that_the_cluster_does_not_take_does_not_count() {
    let cluster = Cluster::new();
    let world = World::new(&cluster.bridge("")).await;
    for headers in [spring(9), Vec::new(), spring(0)] {
        cluster.park(Record { headers, ..Default::default() }).await;
    }
    store(&mut world.engine.bridges[0].open().await.unwrap(), 3).await;
    cluster
        .mock
        .request_errors(RDKafkaApiKey::Produce, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED]);
    replay(&world, "*").await;
    for (id, reply) in
        world.find("*").await.into_iter().zip(["UnknownPartition", "set `origin`", "TopicAuthorizationFailed"])
    {
        let entry = world.entry(id).await;
        assert!(entry.summary.status == Status::Dead && entry.attempt_log[0].reply.contains(reply), "{entry:?}");
    }
}

#[tokio::test]
async fn records_that_were_stored_and_not_acknowledged_come_again_and_make_no_second_entry() {
    let cluster = Cluster::new();
    let world = World::new(&cluster.bridge("")).await;
    for (parked, delivered, is_acknowledged) in [(10, 10, false), (1, 11, true), (1, 1, true)] {
        cluster.park_alike(parked).await;
        let (mut drain, mut taken) = (world.engine.bridges[0].open().await.unwrap(), 0);
        until("they come", async || {
            taken += drain.take().await.unwrap();
            drain.store().await.unwrap();
            taken >= delivered
        })
        .await;
        assert_eq!(taken, delivered);
        if is_acknowledged {
            drain.acknowledge().await.unwrap();
        }
        drain.close().await;
    }
    world.has_entries(12).await;
}

#[tokio::test]
async fn a_lost_connection_is_made_again_and_a_replay_meanwhile_spends_no_attempt() {
    let cluster = Cluster::new();
    let destination = format!(
        "[sources.orders.destination]\nkind = 'kafka'\nbrokers = '{}'\ntimeout = '2s'",
        cluster.mock.bootstrap_servers()
    );
    let world = World::new(&cluster.bridge(&destination)).await;
    cluster.park_alike(5).await;
    let _running = world.run_bridge();
    world.has_entries(5).await;
    cluster.mock.broker_down(1).unwrap();
    until("it says so", async || world.bridge_error().await.is_some()).await;
    replay(&world, "*").await;
    assert_eq!(world.find("status:waiting attempts:0").await.len(), 5);

    cluster.mock.broker_up(1).unwrap();
    cluster.park_alike(5).await;
    world.has_entries(10).await;
    until("they are sent", async || {
        world.make_due().await;
        world.deliver("orders").await;
        world.find("status:resent attempts:1").await.len() == 5 && world.bridge_error().await.is_none()
    })
    .await;
}

/// Produces, by hand, a record with a header whose name is not UTF-8, which the client would not send.
async fn park_malformed(cluster: &Cluster) {
    // Its length, attributes, time, offset, no key, the value "odd", and one header of the name FF and no value.
    let record = b"\x18\0\0\0\x01\x06odd\x02\x02\xFF\x01";
    let mut batch = vec![0; 8];
    batch.put_i32(49 + record.len() as i32);
    batch.extend([&[0, 0, 0, 0, 2][..], &[0; 26], &[255; 14], &[0, 0, 0, 1], record].concat());
    let head = b"\0\0\0\x03\0\0\0\x01\0\0\xFF\xFF\0\x01\0\0\x27\x10\0\0\0\x01\0\x04dead\0\0\0\x01\0\0\0\0";
    let request = [&head[..], &(batch.len() as u32).to_be_bytes(), &batch].concat();
    let mut stream = tokio::net::TcpStream::connect(cluster.mock.bootstrap_servers()).await.unwrap();
    stream.write_all(&[&(request.len() as u32).to_be_bytes()[..], &request].concat()).await.unwrap();
    stream.read_u32().await.unwrap();
}

#[tokio::test]
async fn an_oversized_record_and_a_malformed_one_are_kept_and_block_none_behind_them() {
    let cluster = Cluster::new();
    let world = World::new(&cluster.bridge("")).await;
    let _running = world.run_bridge();
    cluster.park(Record { value: Some(vec![b'x'; 17 << 20]), ..Default::default() }).await;
    park_malformed(&cluster).await;
    cluster.park_alike(10).await;
    world.has_entries(12).await;
    assert_eq!(world.body(world.find("error:\"over the limit\"").await[0]).await.unwrap().len(), 17 << 20);
    assert_eq!(world.body(world.find("error:\"not UTF-8\"").await[0]).await.unwrap(), b"odd");
}

#[tokio::test]
async fn a_misspelt_option_is_named_without_its_value() {
    let world = World::new("").await;
    let config = Config::parse(&Cluster::new().bridge("options.sasl.pasword = 'hush'")).unwrap();
    assert!(!format!("{config:?}").contains("hush"));
    let error = Engine::new(world.db.clone(), config, world.dir.path()).await.err().unwrap().to_string();
    assert!(error.contains("sasl.pasword") && !error.contains("hush"), "{error}");
}
