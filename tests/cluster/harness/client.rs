//! A client of the lab's service, which counts the requests that fail.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream, UdpSocket},
    time::Duration,
};

use super::{history::History, repeat::Repeated};

pub struct Client(Repeated<Result<(), String>>);

const PATIENCE: Duration = Duration::from_secs(5);

fn request(address: SocketAddr) -> std::io::Result<bool> {
    let (mut stream, mut answer) = (TcpStream::connect_timeout(&address, PATIENCE)?, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut answer).map(|_| answer.contains("200 OK"))
}

fn look_up(address: SocketAddr) -> std::io::Result<bool> {
    let (socket, mut answer) = (UdpSocket::bind("10.77.0.2:0")?, [0; 512]);
    socket.set_read_timeout(Some(PATIENCE))?;
    let query = b"id\x01\0\0\x01\0\0\0\0\0\0\x03web\x07default\x03svc\x07cluster\x05local\0\0\x01\0\x01";
    socket.connect(address).and_then(|()| socket.send(query))?;
    // No error, and one answer.
    socket.recv(&mut answer).map(|_| answer[3] & 15 == 0 && answer[7] == 1)
}

impl Client {
    /// Asks master0's node port five times a second.
    pub fn start() -> Self {
        Self::asking(|_| "10.77.0.10:30080".into(), request)
    }

    /// Asks the Nodes in turn, as a load balancer does that leaves out those that are cordoned.
    pub fn balanced(history: &History) -> Self {
        Self::balanced_at(30080, history)
    }

    pub fn balanced_at(node_port: u16, history: &History) -> Self {
        let open = history.open_nodes();
        let choose = move |turn: usize| {
            let addresses = open();
            format!("{}:{node_port}", addresses[turn % addresses.len()])
        };
        Self::asking(choose, request)
    }

    /// The same for DNS, which must have been given this node port.
    pub fn dns() -> Self {
        Self::asking(|_| "10.77.0.10:30053".into(), look_up)
    }

    fn asking(
        choose: impl Fn(usize) -> String + Send + 'static,
        request: fn(SocketAddr) -> std::io::Result<bool>,
    ) -> Self {
        super::lab::eventually(|| {
            request(choose(0).parse().unwrap()).ok().filter(|&good| good).ok_or("no answer".into())
        });
        let mut turn = 0;
        Self(Repeated::start(Duration::from_millis(200), move || {
            let address = choose(turn);
            turn += 1;
            match request(address.parse().unwrap()) {
                Ok(true) => Ok(()),
                answer => Err(format!("{}: {address}: {answer:?}", jiff::Timestamp::now())),
            }
        }))
    }

    /// How many were sent, and those that failed.
    pub fn stop(self) -> (usize, Vec<String>) {
        let calls = self.0.stop();
        (calls.len(), calls.into_iter().filter_map(Result::err).collect())
    }
}
