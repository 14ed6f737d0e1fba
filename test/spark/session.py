"""Answers each line of standard input, an SQL statement as a JSON string, with a line of JSON."""

import json
import os
import sys
from glob import glob

from pyspark.sql import SparkSession
from readers import lossless_rows

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYSPARK_PYTHON"] = sys.executable
# The JVM inherits standard output, which must hold the answers alone.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
settings = {
    "spark.jars": ",".join(glob(sys.argv[1] + "/*.jar")),
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": 1,
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": 1,
    "spark.ui.enabled": False,
    **json.loads(sys.argv[2]),
}
spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
for line in sys.stdin:
    try:
        statement = json.loads(line)
        result = spark.sql(statement)
        # A command has run by now, and Arrow refuses the metrics that some return.
        answer = {"rows": lossless_rows(result.toArrow()) if statement.split()[0].lower() == "select" else []}
    except Exception as error:
        answer = {"error": str(error)[:4000]}
    print(json.dumps(answer), file=answers, flush=True)
spark.stop()
