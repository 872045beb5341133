//! Reads a stream of server-sent events.

use std::io::{self, BufRead, Bytes};
use std::mem;

use crate::limits::{MAX_MODEL_REPLY_BYTES, MIB};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct SseEvent {
    /// Empty if the event has no `event` field.
    pub name: String,
    pub id: Option<String>,
    pub data: String,
}

/// Discards an incomplete event at the end of the stream.
pub struct SseReader<R> {
    bytes: Bytes<R>,
    follows_carriage_return: bool,
}

impl<R: BufRead> SseReader<R> {
    pub fn new(stream: R) -> Self {
        Self { bytes: stream.bytes(), follows_carriage_return: false }
    }

    pub fn read_event(&mut self) -> io::Result<Option<SseEvent>> {
        let mut event = SseEvent::default();
        while let Some(line) =
            self.read_line((MAX_MODEL_REPLY_BYTES as usize).saturating_sub(event.data.len()))?
        {
            let line = line.trim_start_matches('\u{feff}');
            let (field, value) = line.split_once(':').unwrap_or((line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match field {
                "event" => event.name = value.into(),
                "id" => event.id = Some(value.into()),
                "data" => event.data.extend([value, "\n"]),
                _ if !line.is_empty() => {}
                _ if event.data.pop().is_some() => return Ok(Some(event)),
                _ => event = SseEvent::default(),
            }
        }
        Ok(None)
    }

    fn read_line(&mut self, max_bytes: usize) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        while let Some(byte) = self.bytes.next().transpose()? {
            let follows_return = mem::replace(&mut self.follows_carriage_return, byte == b'\r');
            match byte {
                b'\n' if follows_return => {}
                b'\n' | b'\r' => return Ok(Some(String::from_utf8_lossy(&line).into_owned())),
                _ if line.len() < max_bytes => line.push(byte),
                _ => return Err(make_size_error()),
            }
        }
        Ok(None)
    }
}

pub fn make_size_error() -> io::Error {
    let message = format!("the response exceeds the limit of {} MiB", MAX_MODEL_REPLY_BYTES / MIB);
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, Read};

    use proptest::prelude::*;

    use super::*;

    fn read_events(stream: impl BufRead) -> io::Result<Vec<SseEvent>> {
        let mut events = SseReader::new(stream);
        std::iter::from_fn(|| events.read_event().transpose()).collect()
    }

    fn generate_event() -> impl Strategy<Value = SseEvent> {
        ("[a-z_]{0,8}", prop::option::of("[0-9-]{1,6}"), "[a-z :{}é🙂\n]{0,30}")
            .prop_map(|(name, id, data)| SseEvent { name, id, data })
    }

    fn serialize_event(event: &SseEvent) -> String {
        let id = event.id.iter().map(|id| format!("id:{id}\n"));
        let data = event.data.split('\n').map(|line| format!("data: {line}\n"));
        let fields: String = id.chain(data).collect();
        format!("event: unused\n\n: comment\nevent: {}\nretry: 5\n{fields}\n", event.name)
    }

    #[test]
    fn oversized_line_or_event_is_rejected() {
        let line = BufReader::new(io::repeat(b'a'));
        assert_eq!(read_events(line).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
        let lines = format!("data: {}\n", "a".repeat(1000)).repeat(9000);
        assert_eq!(read_events(lines.as_bytes()).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }

    proptest! {
        #![proptest_config(crate::build_proptest_config())]

        #[test]
        fn events_round_trip_with_any_line_ending_or_split(
            events in prop::collection::vec(generate_event(), 0..6),
            ending in prop::sample::select(vec!["\n", "\r\n", "\r"]),
            split_index: prop::sample::Index,
        ) {
            let text: String = events.iter().map(serialize_event).collect();
            let bytes = format!("\u{feff}{}", text.replace('\n', ending)).into_bytes();
            let (start, rest) = bytes.split_at(split_index.index(bytes.len()));
            prop_assert_eq!(&read_events(start.chain(rest)).unwrap(), &events);
            prop_assert!(events.starts_with(&read_events(start).unwrap()));
        }

        #[test]
        fn arbitrary_bytes_parse_without_error(bytes: Vec<u8>) {
            prop_assert!(read_events(&bytes[..]).is_ok());
        }
    }
}
