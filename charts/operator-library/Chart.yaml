apiVersion: v2
name: operator-library
description: The templates behind every operator's chart.
type: library
version: 0.2.0
