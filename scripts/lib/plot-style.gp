# What all plots share. The background is opaque, so that they can be read on a dark page.
svg = "set terminal svg font 'sans-serif,13' background 'white' noenhanced size 760,"
eval svg . "420"
set border 3 linecolor "#606060"
set tics nomirror out scale 0.5
set grid ytics linetype 1 linecolor "#e4e4e4"
set key below Left reverse samplen 2 height 1
set yrange [0:*]

# Okabe and Ito's colours, which the colour-blind can tell apart.
colours = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #000000 #f0e442"
do for [i = 1:words(colours)] {
	set linetype i linecolor rgb word(colours, i) linewidth 2 pointtype 7 pointsize 0.6
}
set style line 20 linecolor "#808080" linewidth 1 dashtype 2
