set title sprintf("%d senders into %d Mb/s with CE marks: %.0f%% used, Jain's index %.3f, %.2f%% dropped", \
	senders, link_mbps, 100. * mbps / link_mbps, jain, 100 * dropped)
set xlabel "time (s)"
set ylabel "each sender's goodput (Mb/s), every 250 ms"
set xrange [0:seconds]
set yrange [0:2. * link_mbps / senders < *]
plot for [i = 1:senders] $senders using 1:i + 1 with lines title "abcdefgh"[i:i], \
	1. * link_mbps / senders linestyle 20 title "equal share"
