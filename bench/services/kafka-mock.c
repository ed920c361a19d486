// Usage: kafka-mock PARTITIONS TOPIC...
// Runs librdkafka's mock cluster and prints its address. Only this C interface can choose a topic's partitions.

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, NULL, NULL, 0);
  rd_kafka_mock_cluster_t *cluster = client ? rd_kafka_mock_cluster_new(client, 1) : NULL;
  if (!cluster) return 1;
  rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0);
  for (int n = 2; n < argc; n++) {
    if (rd_kafka_mock_topic_create(cluster, argv[n], atoi(argv[1]), 1)) return 1;
  }
  printf("listening at %s\n", rd_kafka_mock_cluster_bootstraps(cluster));
  fflush(stdout);
  pause();
}
