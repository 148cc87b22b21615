"""Sorts a few digits twice, with the standard library's heap and with its binary search."""

import bisect
import heapq

heap = []
ordered = []
for digit in [5, 2, 8, 1, 7, 3]:
    heapq.heappush(heap, digit)
    bisect.insort(ordered, digit)
smallest = heapq.heappop(heap)
