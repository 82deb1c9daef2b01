//! The PROXY protocol's header, in which a TCP load balancer names the client of a connection.

use std::net::IpAddr;

use ppp::{PartialResult, v1, v2};

const V1_START: &[u8] = b"PROXY ";
/// The protocol's own limit.
const V1_MAX_BYTES: usize = 107;
/// Version 2 allows 64 KiB of extensions, which are ignored here.
const V2_MAX_BYTES: usize = 16 * 1024;

/// What a connection starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ProxyHeader {
    /// More bytes are needed to tell.
    Incomplete,
    Absent,
    /// A header of this length. It names no client if the balancer speaks for itself, as in a health
    /// check, or if the client has no IP address.
    Whole {
        bytes: usize,
        client: Option<IpAddr>,
    },
    /// It is malformed or too long.
    Invalid,
}

impl ProxyHeader {
    /// Parses the first bytes of a connection. Neither version starts like a request or like TLS.
    pub fn parse(input: &[u8]) -> Self {
        if input.starts_with(V1_START) {
            Self::parse_v1(&input[..input.len().min(V1_MAX_BYTES)])
        } else if input.starts_with(v2::PROTOCOL_PREFIX) {
            Self::parse_v2(&input[..input.len().min(V2_MAX_BYTES)])
        } else if V1_START.starts_with(input) || v2::PROTOCOL_PREFIX.starts_with(input) {
            Self::Incomplete
        } else {
            Self::Absent
        }
    }

    fn parse_v1(input: &[u8]) -> Self {
        // `ppp` calls some beginnings of a valid line invalid, so it is given only whole lines.
        if !input.contains(&b'\n') && input.len() < V1_MAX_BYTES {
            return Self::Incomplete;
        }
        let Ok(header) = v1::Header::try_from(input) else { return Self::Invalid };
        let client = match header.addresses {
            v1::Addresses::Tcp4(addresses) => Some(addresses.source_address.into()),
            v1::Addresses::Tcp6(addresses) => Some(addresses.source_address.into()),
            v1::Addresses::Unknown => None,
        };
        Self::Whole { bytes: header.header.len(), client }
    }

    fn parse_v2(input: &[u8]) -> Self {
        let header = match v2::Header::try_from(input) {
            Ok(header) => header,
            Err(error) if error.is_incomplete() && input.len() < V2_MAX_BYTES => {
                return Self::Incomplete;
            }
            Err(_) => return Self::Invalid,
        };
        let client = match header.addresses {
            _ if header.command == v2::Command::Local => None,
            v2::Addresses::IPv4(addresses) => Some(addresses.source_address.into()),
            v2::Addresses::IPv6(addresses) => Some(addresses.source_address.into()),
            v2::Addresses::Unspecified | v2::Addresses::Unix(_) => None,
        };
        Self::Whole { bytes: header.len(), client }
    }
}
