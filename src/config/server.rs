//! The `[server]` table: TLS, and whose word is taken for a caller's address.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use ipnet::IpNet;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    pub tls: Option<TlsSettings>,
    trusted_proxies: Vec<Network>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Network(IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        match network {
            Ok(network) if network.prefix_len() > 0 => Ok(Self(network)),
            Ok(_) => Err(format!("`{text}` would let anyone give a false address; list your proxies' own")),
            Err(_) => Err(format!("`{text}` is not an address, or a network such as 10.0.0.0/8")),
        }
    }
}

impl ServerSettings {
    pub fn trusts(&self, address: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| network.0.contains(&address.to_canonical()))
    }

    /// The caller behind any trusted proxies. Each proxy appends its own caller to `X-Forwarded-For`, so the list is
    /// believed from its end, as far as the first address that is not a trusted proxy's.
    pub fn caller<'a>(&self, peer: IpAddr, forwarded_for: impl DoubleEndedIterator<Item = &'a str>) -> IpAddr {
        let parse = |hop: &str| hop.parse().ok().or_else(|| Some(hop.parse::<SocketAddr>().ok()?.ip()));
        let (mut caller, mut hops) = (peer, forwarded_for.rev().flat_map(|list| list.rsplit(',')));
        while self.trusts(caller)
            && let Some(before) = hops.next().and_then(|hop| parse(hop.trim()))
        {
            caller = before;
        }
        caller.to_canonical()
    }
}
