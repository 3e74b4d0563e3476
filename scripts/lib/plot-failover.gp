eval svg . "560"
set multiplot layout 2, 1
set xrange [0:seconds]
set yrange [0:5 * link_mbps]
set ytics link_mbps
set ylabel "goodput (Mb/s)"
set xlabel "time (s)"
set key inside bottom right vertical maxcols 1
set samples 2000
do for [i = 1:2] {
	set title sprintf("One of four %d Mb/s %s goes silent: the longest stall is %.1f ms", \
		link_mbps, word("links planes", i), longest_stall_ms[i])
	set object 1 rectangle from silent_at[i], graph 0 to up_at[i], graph 1 behind \
		fillcolor "#fbe9dd" fillstyle solid noborder
	set label 1 "silent" at (silent_at[i] + up_at[i]) / 2, graph 0.9 center
	plot sprintf("$run%d", i) with lines linewidth 1.5 title "one QP, every 20 ms", \
		"+" using 1:(link_mbps * ($1 > silent_at[i] && $1 < up_at[i] ? 3 : 4)) \
		with steps linestyle 20 title "line rate"
}
unset multiplot
