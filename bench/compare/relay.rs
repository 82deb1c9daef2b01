//! A relay on loopback that delays everything, as a distant server's network would.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

pub const ROUND_TRIP: Duration = Duration::from_millis(200);
const ONE_WAY: Duration = Duration::from_millis(100);
const IN_FLIGHT_MAX: usize = 256;

/// Relays one TCP connection. The kernel answers its SYN at once, so that round trip is waited out
/// before any of its bytes is taken.
pub async fn for_tcp(server: SocketAddr) -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::task::spawn_local(async move {
        let (near, _) = listener.accept().await?;
        sleep(ROUND_TRIP).await;
        let far = TcpStream::connect(server).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        let ((from_client, to_client), (from_server, to_server)) =
            (near.into_split(), far.into_split());
        let one_way = |mut from: OwnedReadHalf, mut to: OwnedWriteHalf| {
            carry(
                async move |buffer| from.read(buffer).await,
                async move |bytes| to.write_all(bytes).await,
            )
        };
        tokio::try_join!(one_way(from_client, to_server), one_way(from_server, to_client))
    });
    Ok(address)
}

/// Relays one client's datagrams.
pub async fn for_udp(server: SocketAddr) -> Result<SocketAddr> {
    let bind = async || UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await;
    let (near, far) = (bind().await?, bind().await?);
    let address = near.local_addr()?;
    far.connect(server).await?;
    tokio::task::spawn_local(async move {
        near.connect(near.peek_sender().await?).await?;
        let one_way = async |from: &UdpSocket, to: &UdpSocket| {
            carry(
                async |buffer| from.recv(buffer).await,
                async |bytes| to.send(bytes).await.map(drop),
            )
            .await
        };
        tokio::try_join!(one_way(&near, &far), one_way(&far, &near))
    });
    Ok(address)
}

/// Writes each piece that it reads, in order, [`ONE_WAY`] later.
async fn carry(
    mut read: impl AsyncFnMut(&mut [u8]) -> io::Result<usize>,
    mut write: impl AsyncFnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (sender, mut line) = mpsc::channel(IN_FLIGHT_MAX);
    let reading = async move {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = read(&mut buffer).await
            && sender.send((Instant::now() + ONE_WAY, buffer[..length].to_vec())).await.is_ok()
        {
        }
        Ok(())
    };
    let writing = async {
        while let Some((due, bytes)) = line.recv().await {
            sleep_until(due).await;
            write(&bytes).await?;
        }
        Ok(())
    };
    tokio::try_join!(reading, writing).map(drop)
}
