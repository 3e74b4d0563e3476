set title "Goodput against loss between two hosts with no rate limit, where the CPU is the bottleneck\n" \
	. sprintf("The median of %d runs, with the lowest and highest", rounds)
set xlabel "packets lost each way (%)"
set ylabel "goodput (Gb/s)"
set xrange [-0.2:10.2]
set xtics 1
plot $runs using 1:2:3:4 with yerrorlines title "mroce, one QP of 1 MiB Writes", \
	$runs using 1:5:6:7 with yerrorlines title "TCP BBR, one connection"
