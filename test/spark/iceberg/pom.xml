<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>spark-iceberg-checks</artifactId><version>1</version>
  <dependencies>
    <!-- There is none for the Spark that reads Delta. -->
    <dependency><groupId>org.apache.iceberg</groupId><artifactId>iceberg-spark-runtime-4.1_2.13</artifactId><version>1.12.0</version></dependency>
  </dependencies>
</project>
