#include "http/server.h"

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "http/gzip.h"
#include "http/limits.h"

namespace submeter::http {
namespace {

namespace asio = boost::asio;
namespace wire = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Socket = tcp::socket::rebind_executor<asio::io_context::executor_type>::other;

class Connection;

// What all connections share. Only the server's thread touches it.
struct Shared {
  Server::Handler handler;
  RateLimiter rate;
  std::set<Connection*> connections;
  std::map<std::string, size_t> unsent;  // by peer
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, const asio::ip::address& peer, Shared& shared)
      : socket_(std::move(socket)), timer_(socket_.get_executor()), shared_(shared), peer_(peer.to_string()) {
    local_ = peer_ == "127.0.0.1" || peer_ == "::1" || peer_ == "::ffff:127.0.0.1";
    shared_.connections.insert(this);
  }
  ~Connection() { shared_.connections.erase(this); }

  [[nodiscard]] const std::string& peer() const { return peer_; }
  [[nodiscard]] base::Instant waiting_since() const { return waiting_since_; }

  void read_request() {
    parser_.emplace();
    parser_->header_limit(kMaxHeaderBytes);
    parser_->body_limit(0);
    wait_at_most(kRequestTimeout, "408 Request Timeout");
    wire::async_read(socket_, buffer_, *parser_,
                     [self = shared_from_this()](error_code error, size_t) { self->on_request(error); });
  }

  // Closes at once. A client that is still sending its request is told why.
  void drop(std::string_view status) {
    error_code ignored;
    if (parser_) {
      const auto line = fmt::format("HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", status);
      socket_.non_blocking(true, ignored);
      socket_.write_some(asio::buffer(line), ignored);
    }
    socket_.close(ignored);
    shared_.connections.erase(this);
  }

 private:
  void wait_at_most(std::chrono::seconds limit, std::string_view status = {}) {
    waiting_since_ = base::steady_now();
    timer_.expires_after(limit);
    timer_.async_wait([weak = weak_from_this(), status](error_code error) {
      const auto self = weak.lock();
      // A timer that had already fired when it was set again still calls back without an error.
      if (!error && self && self->timer_.expiry() <= std::chrono::steady_clock::now()) self->drop(status);
    });
  }

  void on_request(error_code error) {
    const auto request = parser_->release();
    parser_.reset();
    if (!socket_.is_open() || error == wire::error::end_of_stream) return;
    Response response = error ? refusal(error) : answer(request);

    response_ = {};
    response_.result(response.status);
    response_.keep_alive(!error && request.keep_alive());
    response_.set(wire::field::content_type, response.content_type);
    response_.set(wire::field::vary, "Accept-Encoding");
    response_.set("X-Content-Type-Options", "nosniff");
    if (response.status == 405) response_.set(wire::field::allow, "GET, HEAD");
    if (response.status == 429) response_.set(wire::field::retry_after, "1");
    if (response.status == 200 && accepts_gzip(request[wire::field::accept_encoding])) {
      response.body = gzip(response.body);
      response_.set(wire::field::content_encoding, "gzip");
    }
    response_.content_length(response.body.size());
    if (request.method() != wire::verb::head) response_.body() = std::move(response.body);
    send();
  }

  static Response refusal(error_code error) {
    if (error == wire::error::header_limit || error == wire::error::buffer_overflow) {
      return {431, fmt::format("the request line and headers may be at most {} bytes\n", kMaxHeaderBytes)};
    }
    if (error == wire::error::body_limit || error == wire::error::unexpected_body) {
      return {413, "a request may not have a body\n"};
    }
    return {400, "not an HTTP/1.1 request: " + error.message() + "\n"};
  }

  Response answer(const wire::request<wire::empty_body>& request) {
    const std::string_view target = request.target();
    const std::string_view path = target.substr(0, target.find('?'));
    if (const auto refused = path != kProbePath ? over_limit() : std::nullopt) return *refused;
    if (request.method() != wire::verb::get && request.method() != wire::verb::head) {
      return {405, "only GET and HEAD are served\n"};
    }
    return shared_.handler({path, local_});
  }

  std::optional<Response> over_limit() {
    if (!local_ && !shared_.rate.admit(peer_, base::steady_now())) {
      return Response{429,
                      fmt::format("at most {} requests a second from one address\n", kRequestsPerSecond)};
    }
    const auto unsent = shared_.unsent.find(peer_);
    if (unsent == shared_.unsent.end() || unsent->second <= kMaxUnsentBytesPerPeer) return std::nullopt;
    return Response{429, fmt::format("this address has left over {} bytes unread\n", kMaxUnsentBytesPerPeer)};
  }

  void send() {
    wait_at_most(kResponseTimeout);
    // Most responses fit the socket's buffer. Only what has to wait for the client counts against it.
    serializer_.emplace(response_);
    error_code error;
    socket_.non_blocking(true, error);
    wire::write(socket_, *serializer_, error);
    if (error != asio::error::would_block) return on_sent(error);
    const size_t size = response_.body().size();
    shared_.unsent[peer_] += size;
    wire::async_write(socket_, *serializer_, [self = shared_from_this(), size](error_code result, size_t) {
      if ((self->shared_.unsent[self->peer_] -= size) == 0) self->shared_.unsent.erase(self->peer_);
      self->on_sent(result);
    });
  }

  void on_sent(error_code error) {
    serializer_.reset();
    std::string().swap(response_.body());
    if (error) return;
    if (!response_.keep_alive()) {
      socket_.shutdown(tcp::socket::shutdown_send, error);
      wait_at_most(std::chrono::seconds(1));
      return drain();
    }
    if (buffer_.size() > 0) return read_request();
    wait_at_most(kIdleTimeout);
    // Reads rather than waits: the edge that announced the next request may already have passed.
    socket_.async_read_some(buffer_.prepare(1024),
                            [self = shared_from_this()](error_code result, size_t size) {
                              if (result) return;
                              self->buffer_.commit(size);
                              self->read_request();
                            });
  }

  // Closing with input unread resets the connection, and the client could lose our answer.
  void drain() {
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(4096), [self = shared_from_this()](error_code error, size_t) {
      if (!error) self->drain();
    });
  }

  Socket socket_;
  asio::steady_timer timer_;
  Shared& shared_;
  std::string peer_;
  bool local_ = false;
  base::Instant waiting_since_;
  boost::beast::flat_buffer buffer_{kMaxHeaderBytes};
  std::optional<wire::request_parser<wire::empty_body>> parser_;  // set while a request is coming in
  wire::response<wire::string_body> response_;
  std::optional<wire::response_serializer<wire::string_body>> serializer_;
};

class BeastServer final : public Server {
 public:
  explicit BeastServer(Handler handler) { shared_.handler = std::move(handler); }

  error_code bind(const tcp::endpoint& endpoint) {
    error_code error;
    acceptor_.close(error);
    acceptor_.open(endpoint.protocol(), error);
    if (error) return error;
    acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
    if (endpoint.address().is_v6()) acceptor_.set_option(asio::ip::v6_only(false), error);
    acceptor_.bind(endpoint, error);
    if (!error) acceptor_.listen(tcp::acceptor::max_listen_connections, error);
    return error;
  }

  error_code bind(const Address& address) {
    if (address.host.empty()) {  // both families, or IPv4 on a kernel without IPv6
      return bind(tcp::endpoint(tcp::v6(), address.port)) ? bind(tcp::endpoint(tcp::v4(), address.port))
                                                          : error_code();
    }
    error_code error;
    const auto found = tcp::resolver(io_).resolve(address.host, std::to_string(address.port),
                                                  tcp::resolver::numeric_service, error);
    if (error) return error;
    const auto ipv4 = std::find_if(found.begin(), found.end(),
                                   [](const auto& entry) { return entry.endpoint().address().is_v4(); });
    return bind((ipv4 != found.end() ? ipv4 : found.begin())->endpoint());
  }

  [[nodiscard]] Address address() const override {
    return {acceptor_.local_endpoint().address().to_string(), acceptor_.local_endpoint().port()};
  }

  void run() override {
    accept();
    io_.run();
  }

 private:
  void accept() {
    acceptor_.async_accept(io_.get_executor(), peer_, [this](error_code error, Socket socket) {
      if (error) {  // out of descriptors: trying again at once would spin
        pause_.expires_after(std::chrono::milliseconds(100));
        return pause_.async_wait([this](error_code) { accept(); });
      }
      if (shared_.connections.size() >= kMaxConnections) make_room();
      socket.set_option(tcp::no_delay(true), error);
      std::make_shared<Connection>(std::move(socket), peer_.address(), shared_)->read_request();
      accept();
    });
  }

  // Drops the longest-waiting connection of the peer that holds the most, so that no peer can shut out
  // another.
  void make_room() {
    std::map<std::string_view, int> held;
    for (const Connection* connection : shared_.connections) ++held[connection->peer()];
    const auto claim = [&held](const Connection* c) {
      return std::tuple(-held[c->peer()], c->waiting_since());
    };
    const auto weakest = std::min_element(shared_.connections.begin(), shared_.connections.end(),
                                          [&claim](auto* a, auto* b) { return claim(a) < claim(b); });
    (*weakest)->drop("503 Service Unavailable");
  }

  Shared shared_;  // outlives the connections, which io_ owns
  asio::io_context io_{1};
  tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  tcp::endpoint peer_;
};

}  // namespace

base::Result<std::unique_ptr<Server>> Server::listen(const Address& address, Handler handler) {
  auto server = std::make_unique<BeastServer>(std::move(handler));
  if (const error_code error = server->bind(address)) {
    return base::fail("cannot listen on {}: {}", address.text(), error.message());
  }
  return std::unique_ptr<Server>(std::move(server));
}

}  // namespace submeter::http
