eval svg . "540"
set title "Goodput of 1 MiB Writes against loss, where the CPU is the bottleneck\n" \
	. sprintf("The median of %d runs, with the lowest and highest", rounds)
set xlabel "packets lost each way (%)"
set ylabel "goodput (Gb/s)"
set xrange [-0.2:10.2]
set xtics 1
plot for [i = 1:|runs_titles|] $runs index i - 1 with yerrorlines title runs_titles[i]
