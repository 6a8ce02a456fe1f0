//! A client of the lab's service, which counts the requests that fail.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    sync::mpsc::{Sender, TryRecvError, channel},
    thread::JoinHandle,
    time::Duration,
};

pub struct Client(Sender<()>, JoinHandle<(usize, Vec<String>)>);

const PATIENCE: Duration = Duration::from_secs(5);

fn request(address: SocketAddr) -> std::io::Result<bool> {
    let (mut stream, mut answer) = (TcpStream::connect_timeout(&address, PATIENCE)?, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut answer).map(|_| answer.contains("200 OK"))
}

impl Client {
    /// Asks master0's node port five times a second.
    pub fn start() -> Self {
        let address = "10.77.0.10:30080".parse().unwrap();
        super::lab::eventually(|| request(address).map_err(|error| error.to_string()));
        let (stop, stopped) = channel();
        let ask = move || {
            let (mut sent, mut failed) = (0, vec![]);
            while stopped.try_recv() == Err(TryRecvError::Empty) {
                let answer = request(address);
                failed.extend((!matches!(answer, Ok(true))).then(|| format!("{}: {answer:?}", jiff::Timestamp::now())));
                sent += 1;
                std::thread::sleep(Duration::from_millis(200));
            }
            (sent, failed)
        };
        Self(stop, std::thread::spawn(ask))
    }

    /// How many were sent, and those that failed.
    pub fn stop(self) -> (usize, Vec<String>) {
        drop(self.0);
        self.1.join().unwrap()
    }
}
