//! Gets past a message that `lapin` cannot decode, such as one whose correlation id is not UTF-8.
//!
//! Such a message ends `lapin`'s connection each time that it is delivered, and would block its queue for ever. Here
//! frames are read one by one, so a message whose properties do not parse can still be stored and acknowledged.

use std::{
    io::{self, Read, Write},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use amq_protocol::{
    auth::{Credentials, SASLMechanism},
    frame::{AMQPFrame, gen_frame},
    protocol::{AMQPClass, basic, channel, connection, parse_class},
    tcp::{AMQPUriTcpExt, TLSConfig, TcpStream},
};

use super::{Taken, has_room, rabbitmq::Queue, rabbitmq_message::read_delivery};
use crate::{Error, Result, destinations::Header, entries::Report};

const CHANNEL: u16 = 1;
const HEARTBEAT_FRAME: u8 = 8;

pub(super) struct Rescue(Arc<Mutex<Wire>>);

struct Wire {
    stream: TcpStream,
    queue: Queue,
    /// How many more to take. The message at fault is among those that the subscription had been sent.
    left: u32,
    last: Option<u64>,
}

fn failed(error: io::Error) -> Error {
    Error::Unavailable(format!("RabbitMQ failed while a malformed message was being fetched: {error}"))
}

impl Rescue {
    pub async fn open(queue: &Queue) -> Result<Self> {
        let queue = queue.clone();
        Ok(Self(Arc::new(Mutex::new(tokio::task::spawn_blocking(|| Wire::open(queue)).await?.map_err(failed)?))))
    }

    /// Gives nothing when its work is done.
    pub async fn next(&self) -> Result<Option<Vec<Taken>>> {
        let batch = self.with(|wire| {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while wire.left > 0 && has_room(&batch, &mut bytes) {
                let taken = wire.get()?;
                wire.left = if taken.is_some() { wire.left - 1 } else { 0 };
                batch.extend(taken);
            }
            Ok(batch)
        });
        Ok(Some(batch.await?).filter(|batch| !batch.is_empty()))
    }

    pub async fn acknowledge(&self) -> Result<()> {
        self.with(|wire| {
            let Some(delivery_tag) = wire.last.take() else { return Ok(()) };
            wire.send(CHANNEL, AMQPClass::Basic(basic::AMQPMethod::Ack(basic::Ack { delivery_tag, multiple: true })))?;
            // Its answer shows that the acknowledgement has been read, before the connection is dropped.
            wire.call(CHANNEL, AMQPClass::Basic(basic::AMQPMethod::Qos(Default::default()))).map(drop)
        })
        .await
    }

    async fn with<T: Send + 'static>(&self, work: fn(&mut Wire) -> io::Result<T>) -> Result<T> {
        let wire = self.0.clone();
        tokio::task::spawn_blocking(move || work(&mut wire.lock().unwrap_or_else(PoisonError::into_inner)))
            .await?
            .map_err(failed)
    }
}

impl Wire {
    fn open(queue: Queue) -> io::Result<Self> {
        use connection::AMQPMethod::{Open, StartOk, TuneOk};
        let (uri, tls) =
            (queue.rabbit.uri.clone(), TLSConfig { identity: None, cert_chain: queue.rabbit.authorities.as_deref() });
        let stream = uri.connect_with_config(tls).map_err(|error| io::Error::other(error.to_string()))?;
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(Duration::from_secs(30)))?;
        let mut wire = Self { stream, left: u32::from(queue.prefetch) * 2, queue, last: None };
        wire.stream.write_all(b"AMQP\0\0\x09\x01")?;
        wire.method()?;
        let response = Credentials::from(uri.authority.userinfo).sasl_auth_string(SASLMechanism::Plain);
        let start =
            connection::StartOk { mechanism: "PLAIN".into(), response, locale: "en_US".into(), ..Default::default() };
        let AMQPClass::Connection(connection::AMQPMethod::Tune(tune)) =
            wire.call(0, AMQPClass::Connection(StartOk(start)))?
        else {
            return Err(io::Error::other("it did not accept the login"));
        };
        wire.send(
            0,
            AMQPClass::Connection(TuneOk(connection::TuneOk {
                channel_max: CHANNEL,
                frame_max: tune.frame_max,
                heartbeat: 0,
            })),
        )?;
        wire.call(0, AMQPClass::Connection(Open(connection::Open { virtual_host: uri.vhost.into() })))?;
        wire.call(CHANNEL, AMQPClass::Channel(channel::AMQPMethod::Open(channel::Open {})))?;
        Ok(wire)
    }

    fn get(&mut self) -> io::Result<Option<Taken>> {
        let get = basic::Get { queue: self.queue.name.clone(), no_ack: false };
        self.send(CHANNEL, AMQPClass::Basic(basic::AMQPMethod::Get(get)))?;
        // The answer's routing key need not be UTF-8 either, so only what comes before it is read.
        let (tag, is_first_delivery) = match *self.frame()? {
            [0, 60, 0, 71, a, b, c, d, e, f, g, h, again, ..] => {
                (u64::from_be_bytes([a, b, c, d, e, f, g, h]), again == 0)
            }
            [0, 60, 0, 72, ..] => return Ok(None),
            _ => return Err(io::Error::other("it refused to give a message")),
        };
        self.last = Some(tag);
        let header = self.frame()?;
        let (size, encoded) =
            header.get(4..).and_then(|rest| rest.split_first_chunk()).ok_or(io::ErrorKind::InvalidData)?;
        let mut body = Vec::new();
        while (body.len() as u64) < u64::from_be_bytes(*size) {
            body.extend(self.frame()?);
        }
        let Queue { source, name, .. } = &self.queue;
        let taken = match basic::parse_properties(encoded) {
            Ok((_, properties)) => read_delivery(source, name.as_str(), &properties, body),
            Err(_) => {
                let taken = read_delivery(source, name.as_str(), &Default::default(), body);
                let report =
                    Report { headers: vec![Header::of_bytes("amqp-properties", Some(encoded))], ..taken.report };
                let fault =
                    "its AMQP properties are malformed, and are kept as they came in the header amqp-properties";
                Taken { report: report.unusable(vec![fault.into()]), ..taken }
            }
        };
        Ok(Some(Taken { is_first_delivery, ..taken }))
    }

    fn call(&mut self, channel: u16, method: AMQPClass) -> io::Result<AMQPClass> {
        self.send(channel, method)?;
        self.method()
    }

    fn send(&mut self, channel: u16, method: AMQPClass) -> io::Result<()> {
        let frame = gen_frame(&AMQPFrame::Method(channel, method))(Vec::new().into()).map_err(io::Error::other)?;
        self.stream.write_all(&frame.write).and_then(|()| self.stream.flush())
    }

    fn method(&mut self) -> io::Result<AMQPClass> {
        Ok(parse_class(&self.frame()?[..]).map_err(|_| io::ErrorKind::InvalidData)?.1)
    }

    /// The next frame's payload. A frame is its type, channel and length, the payload, and an end mark.
    fn frame(&mut self) -> io::Result<Vec<u8>> {
        let mut head = [0; 7];
        self.stream.read_exact(&mut head)?;
        let [kind, _, _, length @ ..] = head;
        let mut payload = vec![0; u32::from_be_bytes(length) as usize + 1];
        self.stream.read_exact(&mut payload)?;
        payload.pop();
        if kind == HEARTBEAT_FRAME { self.frame() } else { Ok(payload) }
    }
}
