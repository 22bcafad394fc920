#include <gtest/gtest.h>

#include "http/address.h"
#include "http/gzip.h"
#include "http/limits.h"

namespace submeter::http {
namespace {

TEST(Address, TakesGosForms) {
  for (const char* text : {":9400", "localhost:1", "127.0.0.1:65535", "[::1]:0"}) {
    EXPECT_EQ(parse_address(text).value().text(), text);
  }
  for (const char* text : {"", "9400", "host", "host:", ":65536", ":-1", "::1:80", "[::1]", "http://a:1"}) {
    EXPECT_FALSE(parse_address(text)) << text;
  }
}

TEST(Url, HasADefaultPortAndKeepsItsPath) {
  const Url url = parse_url("https://[fd00::1]/k8s/clusters/c/").value();
  EXPECT_EQ(url.address.text() + url.path, "[fd00::1]:443/k8s/clusters/c");
  for (const char* text : {"host:443", "ftp://a", "https://", "https://a/b\r\nX: y"})
    EXPECT_FALSE(parse_url(text));
  EXPECT_EQ(percent_encode("a=b&c d\n"), "a%3Db%26c%20d%0A");
}

TEST(Gzip, IsUsedOnlyWhenAsked) {
  for (const char* yes : {"gzip", "br, GZIP", "zstd,gzip; q=0.5"}) EXPECT_TRUE(accepts_gzip(yes)) << yes;
  for (const char* no : {"", "identity", "gzip;q=0", "gzip;q=0.000, br", "x-gzipped"})
    EXPECT_FALSE(accepts_gzip(no));
}

TEST(RateLimiter, GivesEachPeerABurstAndThenTheRate) {
  RateLimiter limiter;
  const auto admitted = [&](const char* peer, int second) {
    int count = 0;
    for (int i = 0; i < 1000; ++i)
      count += limiter.admit(peer, base::Instant(std::chrono::seconds(second))) ? 1 : 0;
    return count;
  };
  EXPECT_EQ(admitted("a", 100), 100);
  EXPECT_EQ(admitted("a", 101), 20);
  EXPECT_EQ(admitted("b", 101), 100);
  EXPECT_EQ(admitted("a", 900), 100);
}

}  // namespace
}  // namespace submeter::http
