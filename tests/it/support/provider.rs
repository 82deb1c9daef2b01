//! The OpenID provider of the console's tests, and as much of a browser as signing on takes.

use std::collections::BTreeMap;

use url::{Position, Url};

use super::{Peer, Reply, Request, Server, node_with};

pub struct Provider(pub Peer);

impl Provider {
    /// Starts the provider, and gives it to these prepared servers.
    pub fn start(servers: &mut [Server]) -> Option<Self> {
        let mut command = node_with("provider.js", "oidc-provider")?;
        let peer = Peer::spawn(command.args(servers.iter().map(Server::url)));
        for server in servers {
            server.settings.args.push(format!("--oidc-issuer=http://{}", peer.address));
            // The provider knows only the plain address, whose cookies have other names.
            server.settings = server.settings.clone().plain_only().args(&[
                "--oidc-client-id=shorthop",
                "--oidc-client-secret=open sesame",
                "--oidc-role=admins=admin",
                "--oidc-role=staff=writer",
            ]);
        }
        Some(Self(peer))
    }

    /// Goes through the provider, and returns the request that the browser would then make.
    pub fn authorize(&self, server: &Server, person: &str) -> Request {
        let begun = server.get("/-/oidc/login").expect(303);
        let (mut url, mut jar) = (Url::parse(begun.location().unwrap()).unwrap(), BTreeMap::new());
        while url.port() == Some(self.0.address.port()) {
            if url.path().starts_with("/interaction/") {
                url.set_query(Some(&format!("person={person}")));
            }
            let request = Request::new(self.0.address, "GET", &url[Position::BeforePath..]);
            let reply = request.header("Cookie", &cookie_header(&jar)).send().expect(303);
            jar.extend(cookies_of(&reply));
            url = url.join(reply.location().unwrap()).unwrap();
        }
        let cookies = cookie_header(&cookies_of(&begun));
        server.request("GET", &url[Position::BeforePath..]).header("Cookie", &cookies)
    }

    /// Returns the new session, as a `Cookie` header.
    #[track_caller]
    pub fn sign_on(&self, server: &Server, person: &str) -> String {
        cookie_header(&cookies_of(&self.authorize(server, person).send().expect(303)))
    }
}

/// Returns a request as the console's page would make it.
pub fn with_session(request: Request, session: &str) -> Request {
    request.header("Cookie", session).header("Sec-Fetch-Site", "same-origin")
}

fn cookies_of(reply: &Reply) -> BTreeMap<String, String> {
    let set = reply.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("set-cookie"));
    let pairs = set.filter_map(|(_, value)| value.split(';').next()?.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

fn cookie_header(jar: &BTreeMap<String, String>) -> String {
    jar.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("; ")
}
