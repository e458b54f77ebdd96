//! The little of WebSocket's framing (RFC 6455) that a client of port forwarding needs.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The kubelet sends 32 KiB at a time.
const MAX_MESSAGE_BYTES: u64 = 16 << 20;
const IS_FINAL: u8 = 0x80;
const IS_MASKED: u8 = 0x80;
/// These two stand in for the length, which then follows in two bytes or in eight.
const LENGTH_16: u8 = 126;
const LENGTH_64: u8 = 127;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Opcode {
    Data = 0x2,
    Close = 0x8,
    Ping = 0x9,
    Pong = 0xa,
}

/// Writes one whole message of less than 64 KiB.
pub(super) async fn write(socket: &mut (impl AsyncWrite + Unpin), opcode: Opcode, message: &[u8]) -> io::Result<()> {
    let mut frame = vec![IS_FINAL | opcode as u8];
    match u8::try_from(message.len()) {
        Ok(length) if length < LENGTH_16 => frame.push(IS_MASKED | length),
        _ => {
            frame.push(IS_MASKED | LENGTH_16);
            frame.extend(u16::try_from(message.len()).map_err(io::Error::other)?.to_be_bytes());
        }
    }
    let mask = fastrand::u32(..).to_be_bytes();
    frame.extend(mask);
    frame.extend(message.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask));
    socket.write_all(&frame).await?;
    socket.flush().await
}

pub(super) struct Reader<R> {
    socket: R,
    /// The fragments so far of a data message, which a ping may interrupt.
    unfinished: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(socket: R) -> Self {
        Self { socket, unfinished: Vec::new() }
    }

    /// Returns the next whole message. A connection that ends between frames reads as [`Opcode::Close`].
    pub async fn next(&mut self) -> io::Result<(Opcode, Vec<u8>)> {
        loop {
            let first = match self.socket.read_u8().await {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok((Opcode::Close, Vec::new())),
                first => first?,
            };
            let payload = self.read_payload().await?;
            let control = [Opcode::Close, Opcode::Ping, Opcode::Pong].into_iter().find(|it| *it as u8 == first & 0xf);
            if let Some(opcode) = control {
                return Ok((opcode, payload));
            }
            self.unfinished.extend(payload);
            if first & IS_FINAL != 0 {
                return Ok((Opcode::Data, std::mem::take(&mut self.unfinished)));
            }
        }
    }

    async fn read_payload(&mut self) -> io::Result<Vec<u8>> {
        let length = match self.socket.read_u8().await? {
            LENGTH_16 => self.socket.read_u16().await?.into(),
            LENGTH_64 => self.socket.read_u64().await?,
            length if length & IS_MASKED == 0 => length.into(),
            _ => return Err(io::Error::other("the API server sent a masked WebSocket frame")),
        };
        if length.saturating_add(self.unfinished.len() as u64) > MAX_MESSAGE_BYTES {
            return Err(io::Error::other("the API server sent a WebSocket message that is too large"));
        }
        let mut payload = vec![0; length as usize];
        self.socket.read_exact(&mut payload).await?;
        Ok(payload)
    }
}
