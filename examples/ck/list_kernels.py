"""Writes one row for each CK kernel of a tuned table, all for one GPU, and each with its own M."""

import csv
import sys


def main(table: str, output: str) -> None:
    with open(table, newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        rows = {row["kernelName"]: row for row in reader if row.get("libtype", "ck") == "ck"}
        columns = reader.fieldnames or []
    with open(output, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        for number, name in enumerate(sorted(rows), start=1):
            writer.writerow({**rows[name], "gfx": "gfx942", "cu_num": 304, "M": number})


if __name__ == "__main__":
    main(*sys.argv[1:])
