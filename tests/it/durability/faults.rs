//! The real binary under SIGKILL, and on a file system that is really full.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use super::*;

/// What the server has acknowledged.
#[derive(Default)]
struct Promised {
    /// Targets by code.
    live: BTreeMap<String, String>,
    deleted: BTreeSet<String>,
    issued: BTreeSet<String>,
}

/// Creates, follows and deletes until the server is gone.
fn churn(server: &Server, name: &str, promised: &Mutex<Promised>) -> Option<()> {
    let mut connection = Connection::open(server.address).ok()?;
    for step in 0..100_000 {
        let target = target_of(&format!("{name}-{step}"));
        let made = connection
            .send(&server.admin("POST", "/api/v1/links").json(&json!({"url": target})))
            .ok()?;
        let code = made.expect(201).json()["code"].as_str().unwrap().to_owned();
        assert!(promised.lock().unwrap().issued.insert(code.clone()), "{code} was issued twice");
        if step % 3 == 0 {
            connection
                .send(&server.admin("DELETE", &format!("/api/v1/links/{code}")))
                .ok()?
                .expect(204);
            promised.lock().unwrap().deleted.insert(code);
        } else {
            promised.lock().unwrap().live.insert(code.clone(), target);
            connection.send(&server.request("GET", &format!("/{code}"))).ok()?.expect(302);
        }
    }
    Some(())
}

#[test]
fn acknowledged_changes_survive_sigkill_under_load() {
    let mut server = Server::with(&["--workers", "2"]);
    let promised = Mutex::new(Promised::default());
    for round in 0..8 {
        let goal = promised.lock().unwrap().issued.len() + 20 + round * 13;
        std::thread::scope(|scope| {
            let (server, promised) = (&server, &promised);
            for client in 0..4 {
                scope.spawn(move || churn(server, &format!("{round}-{client}"), promised));
            }
            scope.spawn(|| {
                (0..10_000).all(|_| server.admin("POST", "/api/v1/compact").try_send().is_ok())
            });
            wait_until("enough links are made", || promised.lock().unwrap().issued.len() >= goal);
            server.signal(Signal::KILL);
        });
        server.wait();
        server.launch();
        let (promised, mut connection) = (promised.lock().unwrap(), server.connect());
        let mut head =
            |code: &String| connection.send(&server.request("HEAD", &format!("/{code}"))).unwrap();
        for (code, target) in &promised.live {
            assert_eq!(head(code).expect(302).location().unwrap(), target);
        }
        promised.deleted.iter().for_each(|code| drop(head(code).expect(404)));
    }
    for code in promised.lock().unwrap().live.keys().take(100) {
        assert!(show(&server, code)["clicks"].as_u64().unwrap() <= 1, "a click was counted twice");
    }
}

/// A small tmpfs on a server's data folder, in namespaces that last as long as this does.
pub struct SmallDisk(Child);

impl SmallDisk {
    pub fn mount(server: &mut Server) -> Option<Self> {
        std::fs::create_dir(server.data()).unwrap();
        let script = "mount -t tmpfs -o size=2m,mode=700 tmpfs \"$0\" && echo mounted && exec cat";
        let mut holder = Command::new("unshare");
        holder
            .args(["--user", "--map-root-user", "--mount", "sh", "-c", script])
            .arg(server.data());
        let mut disk = Self(holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?);
        BufReader::new(disk.0.stdout.take()?).lines().next()?.ok()?;
        let pid = disk.0.id().to_string();
        server.settings = server.settings.clone().wrapper(&[
            "nsenter",
            "-t",
            &pid,
            "--user",
            "--mount",
            "--preserve-credentials",
        ]);
        Some(disk)
    }

    pub fn file(&self, server: &Server, name: &str) -> PathBuf {
        format!("/proc/{}/root{}/{name}", self.0.id(), server.data().display()).into()
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        self.0.wait().unwrap();
    }
}

#[test]
fn a_full_disk_refuses_changes_but_not_redirects_and_then_recovers() {
    let mut server = Server::builder().prepare();
    let Some(disk) = SmallDisk::mount(&mut server) else {
        return skip("cannot mount a tmpfs in a user namespace");
    };
    server.launch();
    server.key = std::fs::read_to_string(disk.file(&server, "admin.key")).unwrap().trim().into();
    add(&server, "before");
    let filler = disk.file(&server, "filler");
    let large = json!({"url": target_of(&"x".repeat(30_000)), "alias": "large"});
    server.create(json!({"url": large["url"], "alias": "limited", "max_clicks": 1}));
    let assert_refuses = |server: &Server| {
        std::fs::write(&filler, vec![0; 3 << 20]).unwrap_err();
        server.get("/limited").expect(503);
        let refused = server.admin("POST", "/api/v1/links").json(&large).send().expect(503);
        assert!(
            refused.detail().contains("disk is full") && refused.header("Retry-After").is_some()
        );
        server.get("/large").expect(404);
        server.get("/-/ready").expect(200);
        assert_serves(server, "before");
    };
    assert_refuses(&server);
    server.kill();
    server.launch();
    assert_refuses(&server);
    let clicks = show(&server, "before")["clicks"].clone();

    std::fs::remove_file(&filler).unwrap();
    add(&server, "after");
    server.get("/limited").expect(302);
    server.restart();
    assert_eq!(show(&server, "before")["clicks"], clicks);
    assert_serves(&server, "after");
    server.get("/large").expect(404);
}

#[test]
fn a_stop_on_a_full_disk_saves_the_clicks_in_room_kept_for_them_or_fails() {
    let mut server = Server::builder().prepare();
    let Some(disk) = SmallDisk::mount(&mut server) else {
        return skip("cannot mount a tmpfs in a user namespace");
    };
    server.launch();
    server.key = std::fs::read_to_string(disk.file(&server, "admin.key")).unwrap().trim().into();
    add(&server, "link");
    // The first flush after a start needs a new file.
    server.restart();
    let fill = |server: &Server, name| std::fs::write(disk.file(server, name), vec![0; 3 << 20]);
    fill(&server, "filler").unwrap_err();
    assert_serves(&server, "link");
    server.stop();

    // This time there is no room to keep.
    fill(&server, "more").unwrap_err();
    server.launch();
    assert_eq!(show(&server, "link")["clicks"], 1);
    assert_serves(&server, "link");
    server.signal(Signal::TERM);
    assert_eq!(server.wait().code(), Some(1));
    assert!(server.logs().contains("the latest clicks are lost"), "{}", server.logs());
}
