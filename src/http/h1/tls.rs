//! The seam through which TLS wraps a connection.

/// The state of the incoming stream after some bytes were decrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsState {
    Open,
    /// The client has said that it will send no more.
    Ended,
    /// The stream is invalid. An alert may be waiting to go out.
    Broken,
}

/// Turns the bytes on the wire into HTTP's and back.
pub trait TlsSession {
    fn decrypt(&mut self, wire: &[u8], plain: &mut Vec<u8>) -> TlsState;

    /// Appends all that is waiting to go out, then `plain`, then a farewell if this is the `last`.
    fn encrypt(&mut self, plain: &[u8], last: bool, wire: &mut Vec<u8>);

    /// Whether it has something of its own to send, such as a handshake.
    fn has_output(&self) -> bool;
}
