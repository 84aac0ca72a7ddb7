<?xml version="1.0" encoding="UTF-8"?>
<!-- Packs Beam's runner library for Flink or Spark as a job server. install.sh runs it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>shardmill.tests</groupId>
  <artifactId>job-server</artifactId>
  <version>1</version>

  <dependencies>
    <dependency>
      <groupId>org.apache.beam</groupId>
      <artifactId>beam-runners-${runner}</artifactId>
      <version>${beam}</version>
      <exclusions>
        <exclusion>
          <groupId>org.apache.spark</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>

  <profiles>
    <profile>
      <id>flink</id>
      <properties>
        <runner>flink-1.20</runner>
        <main>org.apache.beam.runners.flink.FlinkJobServerDriver</main>
        <provided>none</provided>
      </properties>
      <dependencies>
        <dependency>
          <groupId>org.slf4j</groupId>
          <artifactId>slf4j-simple</artifactId>
          <version>2.0.16</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>spark</id>
      <properties>
        <runner>spark-3</runner>
        <main>org.apache.beam.runners.spark.SparkJobServerDriver</main>
        <!-- Spark's own jars are on the class path, and need their own release of Jackson. -->
        <provided>com.fasterxml.jackson*</provided>
      </properties>
    </profile>
  </profiles>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <outputFile>${jar}</outputFile>
          <artifactSet>
            <excludes>
              <exclude>${provided}</exclude>
            </excludes>
          </artifactSet>
          <filters>
            <filter>
              <artifact>*:*</artifact>
              <excludes>
                <exclude>META-INF/*.SF</exclude>
                <exclude>META-INF/*.DSA</exclude>
                <exclude>META-INF/*.RSA</exclude>
              </excludes>
            </filter>
          </filters>
          <transformers>
            <transformer implementation="org.apache.maven.plugins.shade.resource.ServicesResourceTransformer"/>
            <transformer implementation="org.apache.maven.plugins.shade.resource.ManifestResourceTransformer">
              <mainClass>${main}</mainClass>
              <manifestEntries>
                <Class-Path>${classpath}</Class-Path>
              </manifestEntries>
            </transformer>
          </transformers>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
