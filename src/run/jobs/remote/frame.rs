//! The wire format between a coordinator and a worker: one JSON value per line.

use std::io::{BufRead, Read};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bstr::ByteSlice;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{limits, secrets, text};

/// Incremented for any change to a frame or a message, other than to `Greeting`.
const PROTOCOL_VERSION: u32 = 2;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Frame<M> {
    /// The first frame in each direction.
    Greeting(Greeting),
    Heartbeat,
    /// A part of the git pack that belongs to the next message.
    Chunk(#[serde(serialize_with = "encode_chunk", deserialize_with = "decode_chunk")] Vec<u8>),
    Message(M),
}

/// Every version must be able to parse this.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Greeting {
    pub role: Role,
    pub protocol: u32,
    pub version: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Coordinator,
    Worker,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ConnectionError {
    #[error("the connection was closed")]
    Closed,
    #[error("it sent no heartbeat for {}", text::format_duration(*.0))]
    TimedOut(Duration),
    #[error("{0}")]
    Protocol(String),
}

impl Greeting {
    pub fn new(role: Role) -> Self {
        Self { role, protocol: PROTOCOL_VERSION, version: env!("CARGO_PKG_VERSION").into() }
    }

    pub fn format_version(&self) -> String {
        format!(
            "cyclopsctl {} (protocol {})",
            text::truncate_line(&self.version, 40),
            self.protocol
        )
    }
}

/// Returns the peer's greeting, and the text before it, such as a login banner.
pub fn read_greeting(
    input: &mut impl BufRead,
    own_role: Role,
) -> Result<(Greeting, String), ConnectionError> {
    let mut banner = Vec::new();
    loop {
        let line = read_line(input, limits::MAX_BANNER_BYTES - banner.len() as u64)?;
        match line.as_deref().map(serde_json::from_slice::<Frame<()>>) {
            Some(Ok(Frame::Greeting(greeting))) if greeting.role == own_role => {
                return Err(ConnectionError::Protocol("the launcher echoes its input".into()));
            }
            Some(Ok(Frame::Greeting(greeting))) => {
                return Ok((greeting, format_excerpt(&banner)));
            }
            _ => banner.extend(line.iter().flatten()),
        }
        if line.is_none_or(|line| line.contains(&0)) {
            return Err(ConnectionError::Protocol(format!(
                "the launcher's output is neither a greeting nor a text banner of at most {} KiB",
                limits::MAX_BANNER_BYTES / 1024
            )));
        }
    }
}

pub fn read_frame<M: DeserializeOwned>(
    input: &mut impl BufRead,
) -> Result<Frame<M>, ConnectionError> {
    let line = read_line(input, limits::MAX_FRAME_BYTES)?.ok_or_else(make_size_error)?;
    serde_json::from_slice(&line).map_err(|error| {
        let (error, line) = (format_excerpt(error.to_string().as_bytes()), format_excerpt(&line));
        ConnectionError::Protocol(format!("it sent an invalid frame ({error}): {line}"))
    })
}

pub fn encode_frame<M: Serialize>(frame: &Frame<M>) -> Result<Vec<u8>, ConnectionError> {
    let mut line =
        serde_json::to_vec(frame).map_err(|error| ConnectionError::Protocol(error.to_string()))?;
    line.push(b'\n');
    if line.len() as u64 > limits::MAX_FRAME_BYTES { Err(make_size_error()) } else { Ok(line) }
}

/// Returns `None` if the line is longer than `max_bytes`. An incomplete last line is discarded.
fn read_line(input: &mut impl BufRead, max_bytes: u64) -> Result<Option<Vec<u8>>, ConnectionError> {
    let mut line = Vec::new();
    input.take(max_bytes).read_until(b'\n', &mut line).map_err(|_| ConnectionError::Closed)?;
    match line.last() {
        Some(b'\n') => Ok(Some(line)),
        _ if line.len() as u64 == max_bytes => Ok(None),
        _ => Err(ConnectionError::Closed),
    }
}

fn make_size_error() -> ConnectionError {
    let limit = limits::MAX_FRAME_BYTES / limits::MIB;
    ConnectionError::Protocol(format!("a frame exceeds the limit of {limit} MiB"))
}

fn format_excerpt(bytes: &[u8]) -> String {
    // Longer than the result, so that a secret that starts within the result is complete.
    let start = bytes[..bytes.len().min(4096)].to_str_lossy();
    text::truncate_line(&secrets::redact(&start), 120)
}

fn encode_chunk<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn decode_chunk<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufReader};

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::super::protocol::{CoordinatorMessage, WorkerMessage};
    use super::*;

    const VALID_LINES: [&str; 5] = [
        r#"{"greeting":{"role":"worker","protocol":1,"version":"1.0.0"}}"#,
        r#"{"chunk":"UEFDSw=="}"#,
        r#"{"message":{"opened":{"commits":["0123456789012345678901234567890123456789"]}}}"#,
        r#"{"message":{"step_passed":{"step":"git","detail":"2.47"}}}"#,
        r#"{"message":{"event":{"cycle_id":"20270101-000000-000/1","attachment":null,"event":{"event":"waiting","cause":"limit","until":"2027-01-01T00:00:00Z"}}}}"#,
    ];

    fn generate_frame() -> impl Strategy<Value = Frame<String>> {
        prop_oneof![
            Just(()).prop_map(|()| Frame::Heartbeat),
            vec(any::<u8>(), 0..200).prop_map(Frame::Chunk),
            "(?s).{0,50}".prop_map(Frame::Message),
        ]
    }

    /// Returns a valid line with some of its bytes replaced, inserted or removed.
    fn generate_mutated_line() -> impl Strategy<Value = Vec<u8>> {
        let byte = prop_oneof![any::<u8>(), prop::sample::select(&b"{}[]\":,\\-09e\n"[..])];
        let mutations = vec((any::<Index>(), 0..8_usize, vec(byte, 0..4)), 0..4);
        (prop::sample::select(&VALID_LINES[..]), mutations).prop_map(|(line, mutations)| {
            let mut line = format!("{line}\n").into_bytes();
            for (index, length, bytes) in mutations {
                let start = index.index(line.len());
                line.splice(start..line.len().min(start + length), bytes);
            }
            line
        })
    }

    proptest! {
        #![proptest_config(test_support::build_proptest_config(2000))]

        #[test]
        fn truncated_stream_yields_only_its_complete_frames(
            frames in vec(generate_frame(), 1..5),
            length: Index,
            buffer_size in 1..64_usize,
        ) {
            let stream: Vec<_> = frames.iter().flat_map(|frame| encode_frame(frame).unwrap()).collect();
            let stream = &stream[..length.index(stream.len() + 1)];
            let mut input = BufReader::with_capacity(buffer_size, stream);
            for expected in frames.into_iter().take(stream.find_iter("\n").count()) {
                prop_assert_eq!(read_frame(&mut input), Ok(expected));
            }
            prop_assert_eq!(read_frame::<String>(&mut input), Err(ConnectionError::Closed));
        }

        #[test]
        fn mutated_frame_is_parsed_or_gives_a_short_error(line in generate_mutated_line()) {
            let errors = [
                read_frame::<WorkerMessage>(&mut &line[..]).err(),
                read_frame::<CoordinatorMessage>(&mut &line[..]).err(),
                read_greeting(&mut &line[..], Role::Coordinator).err(),
            ];
            for message in errors.into_iter().flatten().map(|error| error.to_string()) {
                prop_assert!(message.chars().count() < 300 && !message.contains('\n'), "{message}");
            }
        }

        #[test]
        fn greeting_is_found_after_any_text_banner(banner in "[^\0]{0,200}") {
            let stream = format!("{banner}\n{}\r\n", VALID_LINES[0]);
            let (greeting, _) = read_greeting(&mut stream.as_bytes(), Role::Coordinator).unwrap();
            prop_assert_eq!(greeting.version, "1.0.0");
        }
    }

    #[test]
    fn lines_before_mutation_are_valid() {
        for line in VALID_LINES {
            assert!(read_frame::<WorkerMessage>(&mut format!("{line}\n").as_bytes()).is_ok());
        }
    }

    #[test]
    fn endless_output_is_rejected() {
        for byte in *b"x\n" {
            let error = read_greeting(&mut BufReader::new(io::repeat(byte)), Role::Coordinator);
            assert!(error.unwrap_err().to_string().contains("at most 64 KiB"));
        }
        let frame = read_frame::<String>(&mut BufReader::new(io::repeat(b'x')));
        assert_eq!(frame, Err(make_size_error()));
    }
}
