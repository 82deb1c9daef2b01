//! Where to listen, and the URLs that follow from that.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4};

use url::Url;

use super::UsageError;
use super::server_info::ServerInfo;
use super::settings::Settings;
use crate::server::listeners::{Inherited, Kind};

const DEFAULT: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8080));

/// The addresses of the settings and of socket units, with what each is for.
pub struct ListenAddresses(pub Vec<(Kind, SocketAddr)>);

impl ListenAddresses {
    pub fn new(settings: &Settings, inherited: &[Inherited]) -> Result<Self, UsageError> {
        let plain = settings.listen.iter().map(|&address| (Kind::Plain, address));
        let tls = settings.tls.tls_listen.iter().map(|&address| (Kind::Tls, address));
        let admin = settings.admin_listen.map(|address| (Kind::Admin, address));
        let mut addresses = Self(Vec::new());
        for (kind, address) in plain.chain(tls).chain(admin) {
            if address.port() != 0 && addresses.contains(address) {
                return Err(UsageError(format!("the address {address} is given twice")));
            }
            addresses.0.push((kind, address));
        }
        for (kind, address) in inherited.iter().filter_map(Inherited::activated) {
            if kind != Kind::Quic && !addresses.contains(address) {
                addresses.0.push((kind, address));
            }
        }
        if addresses.first(Kind::Plain).is_none() && !addresses.contains(DEFAULT) {
            addresses.0.push((Kind::Plain, DEFAULT));
        }
        Ok(addresses)
    }

    fn contains(&self, address: SocketAddr) -> bool {
        self.0.iter().any(|&(_, other)| other == address)
    }

    pub fn first(&self, kind: Kind) -> Option<SocketAddr> {
        self.of(kind).next()
    }

    fn of(&self, kind: Kind) -> impl Iterator<Item = SocketAddr> {
        self.0.iter().filter(move |&&(other, _)| other == kind).map(|&(_, address)| address)
    }

    /// Returns the base URL that was given, or else the first plain address's.
    pub fn base_url(&self, given: Option<&Url>) -> Result<Url, UsageError> {
        if let Some(url) = given {
            return Ok(url.clone());
        }
        let address = self.first(Kind::Plain);
        let usable = address.filter(|address| !address.ip().is_unspecified());
        usable.and_then(|address| format!("http://{address}").parse().ok()).ok_or_else(|| {
            UsageError(format!(
                "--base-url is needed, such as https://sho.example: a short URL cannot start with {}",
                address.unwrap_or(DEFAULT)
            ))
        })
    }

    /// Returns what commands on this machine need to know about this server.
    pub fn describe(&self, base_url: &Url) -> ServerInfo {
        let [listen, tls_listen, admin_listen] =
            [Kind::Plain, Kind::Tls, Kind::Admin].map(|kind| self.of(kind).collect::<Vec<_>>());
        let base_url = base_url.as_str().trim_end_matches('/').to_owned();
        let on_loopback =
            listen.iter().copied().map(reachable).find(|address| address.ip().is_loopback());
        // With TLS on, a plain port takes keys only over loopback.
        let plain = on_loopback.or(listen.first().copied().filter(|_| tls_listen.is_empty()));
        let api = admin_listen.first().copied().map(reachable).or(plain);
        let api = api.map_or_else(|| base_url.clone(), |address| format!("http://{address}"));
        ServerInfo { pid: std::process::id(), api, base_url, listen, tls_listen, admin_listen }
    }
}

impl fmt::Display for ListenAddresses {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = |&(kind, address): &(Kind, SocketAddr)| match kind {
            Kind::Plain => format!("http://{address}"),
            Kind::Tls => format!("https://{address}"),
            Kind::Admin => format!("http://{address} (admin)"),
            Kind::Quic => format!("https://{address} (HTTP/3)"),
        };
        formatter.write_str(&self.0.iter().map(name).collect::<Vec<_>>().join(", "))
    }
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}
